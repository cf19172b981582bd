"""What every maximum-likelihood mixture has: criteria, the bound, and online steps."""

import math
from abc import abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import entr, logsumexp

from ..families.family import FIRST_SET, Array
from ..kernels import sweep
from ..sources.source import Rows
from .fitting import Fitting
from .parameters import as_distribution

STEP_DECAY = 0.6


class Bound(NamedTuple):
    """Totals over the rows: log_likelihood = elbo + kl, and elbo = expected_log_joint + entropy."""

    log_likelihood: float
    elbo: float
    expected_log_joint: float
    entropy: float
    kl: float


class MaximumLikelihood(Fitting):
    @abstractmethod
    def _n_parameters(self) -> int:
        """How many parameters were free."""

    def _scores(self, rows: Rows) -> Array:
        return self._evaluate(rows, sweep.SCORES).astype(float, copy=False)

    def _classification_scores(self, rows: Rows) -> Array:
        return self._evaluate(rows, sweep.LOG_JOINT).max(axis=1).astype(float, copy=False)

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion. Lower is better. Its n is the total weight."""
        mean, n = self._mean(X, sample_weight, self._scores)
        return float(-2 * n * mean + self._n_parameters() * math.log(n))

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion. Lower is better."""
        mean, n = self._mean(X, sample_weight, self._scores)
        return float(-2 * n * mean + 2 * self._n_parameters())

    def icl(self, X: Any, sample_weight: Any = None) -> float:
        """The integrated completed likelihood: BIC, with each row given to its best component. Lower is better."""
        mean, n = self._mean(X, sample_weight, self._classification_scores)
        return float(-2 * n * mean + self._n_parameters() * math.log(n))

    def elbo(self, X: Any, responsibilities: Any = None, sample_weight: Any = None) -> Bound:
        """The evidence lower bound and its parts, for a distribution q over each row's component.

        `responsibilities` (n_samples, n_components) is q, which by default is the posterior.
        Returns `log_likelihood`, `elbo`, `expected_log_joint`, `entropy` and `kl`, as totals.
        """
        self._require_fitted()
        rows, k = self._rows(X, sample_weight, self._rules(), "elbo"), len(self.weights_)
        if responsibilities is not None:
            responsibilities = as_distribution(responsibilities, "responsibilities", (rows.summary.n_rows, k))
        totals = np.zeros(3)
        with np.errstate(all="ignore"):
            for span, piece in rows.pieces(4 * k):
                joint = self._evaluate(piece, sweep.LOG_JOINT).astype(float, copy=False)
                scores = logsumexp(joint, axis=1)
                q = np.exp(joint - scores[:, None]) if responsibilities is None else responsibilities[span]
                parts, weights = (
                    np.stack([scores, (q * joint).sum(axis=1, where=q > 0), entr(q).sum(axis=1)]),
                    piece.row_weights()[0],
                )
                totals += (parts * weights).sum(axis=1, where=weights > 0)
        likelihood, expected, entropy = (totals * (rows.summary.totals[0] / rows.summary.counted[0])).tolist()
        return Bound(likelihood, expected + entropy, expected, entropy, max(likelihood - expected - entropy, 0.0))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take one step of online EM (Cappé and Moulines, 2009). The first call is an ordinary `fit`.

        The step moves the statistics (this batch's weight / all the weight seen) ** 0.6 of the way to this
        batch's. Batches should be random samples of the stream.
        """
        if "means_" not in vars(self):
            return self.fit(X, y, sample_weight)
        with self._all_or_nothing():
            source = self._source(X, sample_weight, self._fitting_rules(), reset=False)
            if "n_samples_seen_" not in vars(self):  # parameters that were set by hand serve as the start
                self._fit_source(source, continuing=True)
                return self
            family, source = self._family(source, continuing=True)
            point, sets, weight = self._point(family), FIRST_SET, float(source.summary.totals[0])
            objective, statistics = family.e_step(source, point, sets)
            self.n_samples_seen_ += weight
            if statistics is not None:
                step = (weight / self.n_samples_seen_) ** STEP_DECAY
                point = family.m_step(family.blend(point, statistics, step, sets), point, sets)
            if not (np.isfinite(objective) & family.valid(point))[0]:
                raise ValueError(self._failure)
            self.__dict__.update(
                {name: values[0].copy() for name, values in self._attributes(family, point, sets, source).items()}
            )
            self.lower_bound_, self.n_iter_, self.converged_ = float(objective[0]), 1, False
            self.lower_bounds_ = [self.lower_bound_]
        return self
