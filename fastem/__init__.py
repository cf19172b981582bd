"""Fast, trustworthy expectation-maximisation on the CPU."""

from .estimators.bayesian import BayesianGaussianMixture
from .estimators.exponential import BernoulliMixture, Mixture, MultinomialMixture, PoissonMixture
from .estimators.gaussian import GaussianMixture
from .estimators.student import StudentTMixture
from .families.distributions import ExponentialFamily
