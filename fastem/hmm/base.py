"""What every hidden Markov model has, and the methods that need only its parameters."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.exceptions import NotFittedError

from .. import criteria
from ..checks import as_distribution, check_settings, one_of, whole
from ..components.batches import Array, Named
from ..estimators.estimator import Estimator
from ..estimators.inputs import Reader
from ..estimators.subclasses import HMMLEARN
from ..fitted.base import Sampler
from ..fitted.summary import Summary, account_of, profile_table
from ..kernels import sweep
from ..kernels.chains.stretches import RESUMES
from ..kernels.job import Chain, Job
from ..sources.source import Rows, Source
from ..sources.validation import InputRules
from . import chain

ALGORITHMS = one_of("viterbi", "map")
MOST_STATES_SHOWN = 24  # in a summary: about what a wide terminal holds


class Emitted(NamedTuple):
    """Some rows, under a model's emissions."""

    source: Any  # as the job reads it
    job: Job
    log_base: float  # the part of their total log density that the job leaves out


class BaseHMM(Estimator):
    """A kind of model says what its emissions' attributes mean."""

    n_components: int
    algorithm: str
    missing: str
    startprob_: Array
    transmat_: Array

    _private_steps = HMMLEARN
    _main: ClassVar[str]  # the attribute whose last axis is `n_features` long

    @abstractmethod
    def _emitted(self, source: Source, d: int) -> Emitted: ...

    @abstractmethod
    def _sampler(self, d: int) -> Sampler: ...

    @abstractmethod
    def _emission_parameters(self, d: int) -> int:
        """How many are free."""

    @abstractmethod
    def _profiles(self, names: list[str]) -> Named:
        """For a summary: the label of each row, and its number for each state."""

    @property
    def _each(self) -> int:
        """The components of a state."""
        return 1

    def _columns(self, d: int) -> int:
        """Those of X."""
        return d

    def _input_rules(self) -> InputRules:
        advice = "To treat NaN cells as unobserved, set missing='marginalize'."
        marginalizes = self.missing == "marginalize"
        return InputRules(missing=marginalizes, missing_advice=advice, n_jobs=self.n_jobs, arrays=("lengths",))

    # Reading the attributes

    def __sklearn_is_fitted__(self) -> bool:
        return self._main in vars(self)

    def _attribute(self, name: str) -> Any:
        if name not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} has no {name.lstrip('_')} yet: call fit, or set it.")
        return vars(self)[name]

    def _width(self) -> int:
        """`n_features`, as the attributes have it."""
        self._require_supported()
        check_settings(vars(self), {"n_components": whole(1)})
        shape = np.shape(self._attribute(self._main))
        if len(shape) < 2 or 0 in shape:
            raise ValueError(f"{self._main} must have a row for each state, but has shape {shape}.")
        return shape[-1]

    @property
    def n_features(self) -> Any:
        if self._main in vars(self):
            return np.shape(vars(self)[self._main])[-1]
        if "n_features" not in vars(self):
            raise AttributeError("n_features is not known before a fit.")
        return vars(self)["n_features"]

    @n_features.setter
    def n_features(self, count: int) -> None:
        self.__dict__["n_features"] = count

    def _table(self, name: str) -> Array:
        """One of the chain's tables of probabilities, by the name that `Markov` has for it."""
        k = self.n_components
        if name == "mixes" and self._each == 1:
            return np.ones((k, 1))
        attribute, shape = {
            "start": ("startprob_", (k,)),
            "transitions": ("transmat_", (k, k)),
            "mixes": ("weights_", (k, self._each)),
        }[name]
        return as_distribution(self._attribute(attribute), attribute, shape)

    def _reader(self) -> Reader:
        return self._reader_for(self._input_rules(), self._columns(self._width()))

    def _chained(self, source: Source, later_entries: Array | None = None) -> Emitted:
        emitted = self._emitted(source, self._width())
        entries = self._table("start")[None].repeat(RESUMES, axis=0)
        if later_entries is not None:
            entries = np.vstack([entries, later_entries])
        return emitted._replace(job=emitted.job.along(Chain(entries[None], self._table("transitions")[None])))

    # Using a model

    def _followed(self, rows: Rows, want: int, later_entries: Array | None = None) -> tuple[float, Array]:
        with np.errstate(all="ignore"):
            rows, job, log_base = self._chained(rows, later_entries)
            totals, results = rows.follow(job, want)
            if totals[0] == -np.inf:
                row = np.argmin(rows.follow(job, sweep.SCORES)[1][0])
                sequence = np.count_nonzero(rows.arrays["entries"][0, : row + 1]) - 1
                raise ValueError(
                    f"Sequence {sequence} is impossible under the model: no state that it can be in at row {row} "
                    "of X can emit that row."
                )
        return float(totals[0] + log_base), results[0]

    def _rows(self, X: Any, lengths: Any) -> Rows:
        return self._reader().rows("A hidden Markov model", X, lengths=lengths)

    def _total(self, X: Any, lengths: Any) -> tuple[float, int]:
        """The log-likelihood, and the number of rows."""
        source = self._reader().rows_or_blocks("A hidden Markov model", X, lengths=lengths)
        n = source.summary.n_rows
        with np.errstate(all="ignore"):
            source, job, log_base = self._chained(source)
            return float(source.sweep(job, sweep.COUNTS)[0, 0] * n + log_base), n

    def score(self, X: Any, lengths: Any = None) -> float:
        """The total log-likelihood of the sequences, which is minus infinity if one is impossible.

        Here and in the criteria, X may also be a source of blocks, as for `fit_blocks`.
        """
        return self._total(X, lengths)[0]

    def score_samples(self, X: Any, lengths: Any = None) -> tuple[float, Array]:
        """`score` and `predict_proba`, from one pass."""
        return self._followed(self._rows(X, lengths), sweep.PROBABILITIES)

    def predict_proba(self, X: Any, lengths: Any = None) -> Array:
        """Each row's state probabilities, given its whole sequence: shape (n_samples, n_components)."""
        return self.score_samples(X, lengths)[1]

    def decode(self, X: Any, lengths: Any = None, algorithm: str | None = None) -> tuple[float, Array]:
        """A number, and a state for each row. `algorithm` is by default the model's.

        "viterbi" gives the likeliest path, and its log probability together with the rows. "map" gives each row's
        likeliest state, and the sum of their probabilities, which is how many are expected to be right.
        """
        algorithm = algorithm or self.algorithm
        check_settings({"algorithm": algorithm}, {"algorithm": ALGORITHMS})
        if algorithm == "viterbi":
            return self._followed(self._rows(X, lengths), sweep.PATH)
        posteriors = self.predict_proba(X, lengths)
        states = posteriors.argmax(axis=1)
        return float(np.take_along_axis(posteriors, states[:, None], axis=1).sum()), states

    def predict(self, X: Any, lengths: Any = None) -> Array:
        """The states that `decode` gives: shape (n_samples,)."""
        return self.decode(X, lengths)[1]

    def filter(self, X: Any, lengths: Any = None, previous: Any = None) -> Array:
        """Each row's state probabilities, given only the rows up to it: shape (n_samples, n_components).

        For live data, `previous` is the last row of the last call's result, from which the first sequence goes on.
        It may also have such a row for each sequence.
        """
        rows = self._rows(X, lengths)
        if previous is None:
            return self._followed(rows, sweep.FILTERED)[1]
        entries = rows.arrays["entries"].astype(np.int64)
        starts = np.flatnonzero(entries[0])
        shape = (len(starts), self.n_components) if np.ndim(previous) == 2 else (self.n_components,)
        predictions = np.atleast_2d(as_distribution(previous, "previous", shape)) @ self._table("transitions")
        entries[0, starts[: len(predictions)]] = RESUMES + 1 + np.arange(len(predictions))
        return self._followed(
            Rows(rows.x, rows.summary, {"entries": entries}, rows.n_jobs), sweep.FILTERED, predictions
        )[1]

    def sample(self, n_samples: int = 1, random_state: Any = None, currstate: int | None = None) -> tuple[Array, Array]:
        """Draw one sequence (n_samples, n_features), and its states (n_samples,), of which `currstate` is the first.

        `random_state` seeds the draws, and by default is the model's.
        """
        draw = self._sampler(self._width())
        k = self.n_components
        check_settings({"n_samples": n_samples}, {"n_samples": whole(1)})
        if currstate is not None and currstate not in range(k):
            raise ValueError(f"currstate must be a state from 0 to {k - 1}, but is {currstate!r}.")
        rng = self._generator(random_state)
        first = rng.choice(k, p=self._table("start")) if currstate is None else currstate
        states = chain.walk(int(first), self._table("transitions"), n_samples - 1, rng)
        components = chain.components_of(states, self._table("mixes"), rng)
        counts = np.bincount(components).tolist()
        grouped = np.concatenate([draw(component, count, rng) for component, count in enumerate(counts) if count])
        X = np.empty_like(grouped)
        X[components.argsort(kind="stable")] = grouped
        return X, states

    def get_stationary_distribution(self) -> Array:
        """The share of a long sequence that each state takes: shape (n_components,)."""
        return chain.stationary_distribution(self._table("transitions"))

    @property
    def n_parameters_(self) -> int:
        """How many parameters the criteria count. They include any that are held, or are 0."""
        k = self.n_components
        return k * k - 1 + k * (self._each - 1) + self._emission_parameters(self._width())

    def aic(self, X: Any, lengths: Any = None) -> float:
        """Akaike's information criterion of the sequences. Lower is better."""
        total, n = self._total(X, lengths)
        return float(criteria.aic(total / n, self.n_parameters_, n))

    def bic(self, X: Any, lengths: Any = None) -> float:
        """The Bayesian information criterion, whose n is the number of rows. Lower is better."""
        total, n = self._total(X, lengths)
        return float(criteria.bic(total / n, self.n_parameters_, n))

    def summary(self) -> Summary:
        """A readable table of the states, their transitions, the criteria and the convergence."""
        d = self._width()
        k = self.n_components
        transitions = self._table("transitions")
        names = [str(name) for name in vars(self).get("feature_names_in_", ())]
        with np.errstate(divide="ignore"):
            rows = {
                "start": self._table("start"),
                "long-run share": self.get_stationary_distribution(),
                "mean stay": 1 / (1 - transitions.diagonal()),
                **{f"from {state}": transitions[state] for state in range(min(k, MOST_STATES_SHOWN))},
                **self._profiles(names if len(set(names)) == d else [f"x{j}" for j in range(d)]),
            }
        lines = [f"{type(self).__name__}: {k} states, {self._columns(d)} columns"]
        if "sample_size_" in vars(self):
            lines += account_of(self.__dict__, self.n_parameters_)
        lines += ["", *profile_table({label: values[:MOST_STATES_SHOWN] for label, values in rows.items()})]
        lines.append("A column for each state. The rows marked 'from' are the transitions.")
        if k > MOST_STATES_SHOWN:
            lines.append(f"{k - MOST_STATES_SHOWN} more states are not shown.")
        return Summary("\n".join(lines))
