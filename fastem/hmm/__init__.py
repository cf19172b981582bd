"""Hidden Markov models, with the interface of `hmmlearn.hmm`."""

from .counts import CategoricalHMM, MultinomialHMM, PoissonHMM
from .gaussian import GMMHMM, GaussianHMM
from .monitor import ConvergenceMonitor

__all__ = ["GMMHMM", "CategoricalHMM", "ConvergenceMonitor", "GaussianHMM", "MultinomialHMM", "PoissonHMM"]
