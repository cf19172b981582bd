"""`PoissonHMM`, `MultinomialHMM` and `CategoricalHMM`."""

from abc import abstractmethod
from functools import partial
from typing import Any, ClassVar

import numpy as np

from ..checks import NONE, Allowed, as_distribution, as_parameter, whole
from ..components.base import Components
from ..components.batches import FIRST_SET, Array, Named
from ..components.count_emissions import CountEmissions, Mode, SymbolEmissions
from ..components.exact_counts import ExactMultinomial, ExactPoisson, OneTrial, PartlySeenMultinomial, PartlySeenPoisson
from ..estimators.fits import Attributes
from ..fitted.base import Sampler
from ..fitted.exponential import as_statistics, mean_log_bases
from ..limits import MOST_PARAMETERS
from ..sources.source import Rows, Source
from ..sources.validation import InputRules
from .base import Emitted
from .fitting import CHAIN, Emissions, FittableHMM


class CountHMM(FittableHMM):
    """A model whose emissions are one table of rates or probabilities."""

    _main = "emissionprob_"
    _letters: ClassVar = CHAIN | {"e": ("emissionprob_", "means")}
    _Components: ClassVar[type[CountEmissions]] = CountEmissions

    @abstractmethod
    def _family(self, d: int, has_missing: bool = False) -> ExactPoisson: ...

    def _mode(self, d: int) -> Mode | None:
        return None

    def _width_for(self, source: Source, is_given: bool) -> int:
        """`n_features`, for a fit to these rows."""
        return source.summary.n_features

    def _rates(self, d: int) -> Array:
        return as_distribution(self._attribute(self._main), self._main, (self.n_components, d))

    def _input_rules(self) -> InputRules:
        return super()._input_rules()._replace(check_support=self._family(1).check)

    def _components(self, family: ExactPoisson, d: int, log_bases: Array, **rules: Any) -> CountEmissions:
        n_statistics = family.inner(np.ones((1, d))).shape[1]
        return self._Components(family, self.n_components, n_statistics, log_bases, **rules)

    def _swept(self, family: Any, source: Source) -> Source:
        return as_statistics(family, source)

    def _emitted(self, source: Source, d: int) -> Emitted:
        family = self._family(d, source.summary.has_missing)
        components = self._components(family, d, mean_log_bases(family, source))
        source = self._swept(family, source)
        even = np.ones((1, self.n_components))
        parameters = {"weights": even, "means": family.inner(self._rates(d))[None]}
        job = components.job(parameters, np.log(even), FIRST_SET, source.summary)
        return Emitted(source, job, components.log_bases[0] * source.summary.n_rows)

    def _sampler(self, d: int) -> Sampler:
        family = self._family(d)
        means = self._rates(d) * self._trials()
        return lambda state, count, rng: family.sample(means[state], count, rng)

    def _trials(self) -> int:
        """In a row that is drawn."""
        return 1

    def _emission_parameters(self, d: int) -> int:
        return self.n_components * self._family(d).n_parameters(d)

    def _profiles(self, names: list[str]) -> Named:
        return {f"share of {name}": shares for name, shares in zip(names, self._rates(len(names)).T, strict=True)}

    def _emissions(self, source: Source, given: set[str], fixed: set[str]) -> Emissions:
        d = self._width_for(source, "means" in given)
        if self.n_components * d > MOST_PARAMETERS:
            raise ValueError(
                f"{self._main} would hold {self.n_components} by {d:,} numbers, and the limit is {MOST_PARAMETERS:,}."
            )
        family = self._family(d, source.summary.has_missing)
        family = family if "means" in given else family.floored()
        log_bases = mean_log_bases(family, source)
        mode = self._mode(d) if self._is_textbook else None
        components = self._components(family, d, log_bases, mode=mode, is_fixed="means" in fixed)
        for_starts = self._components(family, d, log_bases)
        initial = {"means": family.inner(self._rates(d))} if "means" in given else {}
        keeps_zeros = "means" in given and not initial["means"].all()
        may_shrink = not (keeps_zeros or "means" in fixed)
        return Emissions(self._swept(family, source), components, for_starts, initial, may_shrink)

    def _emission_attributes(self, components: Components, parameters: Named) -> Attributes:
        assert isinstance(components, CountEmissions)
        return {"means": components.family.public(parameters["means"])}


class PoissonHMM(CountHMM):
    """A hidden Markov model with independent Poisson counts in each state.

    Parameters and attributes not listed here are `GaussianHMM`'s.

    Parameters
    ----------
    lambdas_prior, lambdas_weight : float or array-like, optional
        With n rows in all, each rate r becomes (lambdas_prior + n r) / (lambdas_weight + n).

    Attributes
    ----------
    lambdas_ : ndarray of shape (k, d)
        The rates, whose letter is "l".
    """

    _main = "lambdas_"
    _letters: ClassVar = CHAIN | {"l": ("lambdas_", "means")}

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = None,
        transmat_prior: Any = None,
        lambdas_prior: Any = None,
        lambdas_weight: Any = None,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 1000,
        tol: float | str = "auto",
        verbose: bool = False,
        params: str = "stl",
        init_params: str = "stl",
        implementation: str = "log",
        *,
        starts: str = "race",
        accelerate: bool = True,
        n_jobs: int | None = None,
        missing: str = "raise",
    ) -> None:
        self._store(locals())

    def _family(self, d: int, has_missing: bool = False) -> ExactPoisson:
        return PartlySeenPoisson() if has_missing else ExactPoisson()

    def _rates(self, d: int) -> Array:
        rates = as_parameter(self._attribute("lambdas_"), "lambdas_", (self.n_components, d))
        if rates.min() < 0:
            raise ValueError("lambdas_ must not be negative.")
        return rates

    def _mode(self, d: int) -> Mode:
        counts, weights = (self._prior(name, 0, (self.n_components, d)) for name in ("lambdas_prior", "lambdas_weight"))
        return lambda rates, totals, rows: (counts + rows * rates) / (weights + rows)

    def _profiles(self, names: list[str]) -> Named:
        return {f"rate of {name}": rates for name, rates in zip(names, self._rates(len(names)).T, strict=True)}


def _extreme_totals(expected: Any, rows: Rows) -> Array:
    totals = rows.x[0].sum(axis=1, dtype=float)
    if expected is not None and (
        np.shape(expected) not in ((), (1,), totals.shape) or (abs(totals - expected) > 0).any()
    ):
        raise ValueError("The counts in each row of X must add up to n_trials.")
    return np.array([np.fmin.reduce(totals), np.fmax.reduce(totals)])


class MultinomialHMM(CountHMM):
    """A hidden Markov model whose rows are multinomial counts. For one symbol in each row, use `CategoricalHMM`.

    Parameters and attributes not listed here are `GaussianHMM`'s.

    Parameters
    ----------
    n_trials : int or array-like of shape (n_samples,), optional
        The total of each row, which a fit checks and `sample` needs. By default the rows may have any.

    Attributes
    ----------
    emissionprob_ : ndarray of shape (k, d)
        The probabilities of the categories, whose letter is "e".
    n_trials_ : int or None
        The total of the rows that were fitted, if all had the same. `sample` uses it if `n_trials` is None.
    """

    n_trials: Any

    def __init__(
        self,
        n_components: int = 1,
        n_trials: Any = None,
        startprob_prior: Any = None,
        transmat_prior: Any = None,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 1000,
        tol: float | str = "auto",
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
        *,
        starts: str = "race",
        accelerate: bool = True,
        n_jobs: int | None = None,
        missing: str = "raise",
    ) -> None:
        self._store(locals())

    def _family(self, d: int, has_missing: bool = False) -> ExactPoisson:
        return PartlySeenMultinomial() if has_missing else ExactMultinomial()

    def _emissions(self, source: Source, given: set[str], fixed: set[str]) -> Emissions:
        extremes = np.concatenate(list(source.map(partial(_extreme_totals, self.n_trials))))
        most = np.nanmax(extremes)
        self.n_trials_ = int(most) if np.nanmin(extremes) == most else None
        return super()._emissions(source, given, fixed)

    def _trials(self) -> int:
        trials: Any = vars(self).get("n_trials_") if self.n_trials is None else self.n_trials
        totals = np.unique(trials).tolist()
        if len(totals) != 1 or totals[0] is None:
            raise ValueError("To sample, n_trials must be one number.")
        return totals[0]


class CategoricalHMM(CountHMM):
    """A hidden Markov model with one symbol in each row. X is a column of whole numbers from 0.

    Parameters and attributes not listed here are `GaussianHMM`'s.

    Parameters
    ----------
    emissionprob_prior : float or array-like, optional
        The parameters of a Dirichlet prior on each state's probabilities.
    n_features : int, optional
        The number of symbols. If it is None, a fit sets it from `emissionprob_`, or from the largest in X.

    Attributes
    ----------
    emissionprob_ : ndarray of shape (k, n_features)
        The probabilities of the symbols, whose letter is "e".
    """

    n_features: Any = None  # a plain setting here

    _Components = SymbolEmissions
    _allowed: ClassVar[dict[str, Allowed]] = CountHMM._allowed | {"n_features": NONE | whole(1)}

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = None,
        transmat_prior: Any = None,
        *,
        emissionprob_prior: Any = None,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 1000,
        tol: float | str = "auto",
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
        starts: str = "race",
        accelerate: bool = True,
        n_jobs: int | None = None,
        missing: str = "raise",
    ) -> None:
        self._store(locals())

    def _family(self, d: int, has_missing: bool = False) -> ExactPoisson:
        return OneTrial(d)

    def _swept(self, family: OneTrial, source: Source) -> Source:
        return source.mapped(family.encoded)

    def _columns(self, d: int) -> int:
        return 1

    def _width(self) -> int:
        d = super()._width()
        return self.n_features or d

    def _width_for(self, source: Source, is_given: bool) -> int:
        self.n_features = self._width() if is_given else self.n_features or int(source.summary.magnitude) + 1
        return self.n_features

    def _mode(self, d: int) -> Mode:
        pseudo_counts = self._prior("emissionprob_prior", 1, (self.n_components, d)) - 1

        def mode(probabilities: Array, totals: Array, rows: Array) -> Array:
            counts = np.maximum(totals + pseudo_counts, 0)
            return np.where(counts.any(axis=2, keepdims=True), counts, probabilities)

        return mode

    def _profiles(self, names: list[str]) -> Named:
        return super()._profiles([f"symbol {symbol}" for symbol in range(len(names))])
