"""Fast, trustworthy expectation-maximisation on the CPU."""

from . import hmm, plot, reference
from .components.distributions import ExponentialFamily
from .estimators.bayesian import BayesianGaussianMixture
from .estimators.exponential import BernoulliMixture, Mixture, MultinomialMixture, PoissonMixture
from .estimators.factors import FactorMixture
from .estimators.gaussian import GaussianMixture
from .estimators.latent_classes import LatentClassMixture
from .estimators.regression import RegressionMixture
from .estimators.selection import GaussianMixtureIC
from .estimators.student import StudentTMixture
from .general import DecreaseWarning, run_em
from .kernels.warm import precompile
from .many import fit_many
from .resampling import bootstrap
from .significance import likelihood_ratio_test
from .storage import load, save

__version__ = "0.2.0"
__all__ = [
    "BayesianGaussianMixture",
    "BernoulliMixture",
    "DecreaseWarning",
    "ExponentialFamily",
    "FactorMixture",
    "GaussianMixture",
    "GaussianMixtureIC",
    "LatentClassMixture",
    "Mixture",
    "MultinomialMixture",
    "PoissonMixture",
    "RegressionMixture",
    "StudentTMixture",
    "bootstrap",
    "fit_many",
    "hmm",
    "likelihood_ratio_test",
    "load",
    "plot",
    "precompile",
    "reference",
    "run_em",
    "save",
]
