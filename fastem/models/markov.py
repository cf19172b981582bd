"""A Markov chain as the mixing: each row's component depends on the state of the row before."""

import math
from collections.abc import Collection

import numpy as np

from ..components.base import Components
from ..components.batches import Array, Named
from ..components.prior import UNSEEN, Prior
from ..kernels.chains.passes import read_counts
from ..kernels.fields import Shapes
from ..kernels.job import Chain, Job
from ..sources.source import Sweepable
from .mixing import Mixing

STAYING = 0.5  # the extra probability of keeping a state, in a start that knows nothing of the order of the rows


class Markov(Mixing):
    """The parameters gain tables of probabilities: "start", "transitions", and, if each state has several components,
    their "mixes". A probability of 0 stays 0, and a table that is `fixed` stays whole. "weights" are only the shares
    of the rows.

    The M-step adds `pseudo_counts` to each table's counts. Without any, it adds a trace, which the objective allows
    for, so that what the rows never did is still possible in new ones.
    """

    shared = relearnt = ("start", "transitions", "mixes")

    def __init__(self, states: int, each: int, pseudo_counts: Named | None = None, fixed: Collection[str] = ()) -> None:
        self.states = states
        self.each = each
        self.tables: Shapes = {"start": (states,), "transitions": (states, states)}
        if each > 1:
            self.tables["mixes"] = states, each
        self.fitted = [name for name in self.tables if name not in fixed]
        self.is_penalised = pseudo_counts is None
        traces = {name: np.array(UNSEEN / shape[-1]) for name, shape in self.tables.items()}
        self.pseudo_counts = traces if pseudo_counts is None else pseudo_counts

    def shapes(self, k: int) -> Shapes:
        return super().shapes(k) | self.tables

    def first(self, shares: Array) -> Named:
        within = shares.reshape(-1, self.states, self.each) + UNSEEN / shares.shape[1]
        start = normalised(within.sum(axis=2))
        transitions = STAYING * np.eye(self.states) + (1 - STAYING) * start[:, None]
        return {"weights": shares, "start": start, "transitions": transitions, "mixes": normalised(within)}

    def log_weights(self, parameters: Named, set_index: Array) -> Array:
        shape = parameters["weights"].shape
        return np.log(parameters["mixes"]).reshape(shape) if self.each > 1 else np.zeros(shape)

    def job(self, job: Job, parameters: Named) -> Job:
        """An excerpt begins in each state as often as any row is in it."""
        entries = np.empty((len(job.constant), 2, self.states))
        entries[:, 0] = parameters["start"]
        entries[:, 1] = parameters["weights"].reshape(-1, self.states, self.each).sum(axis=2)
        return job.along(Chain(entries, parameters["transitions"]))

    def expect(
        self, components: Components, source: Sweepable, parameters: Named, set_index: Array, prior: Prior | None
    ) -> tuple[Array, Named | None]:
        """Its own statistics are not averages but counts, in so many "rows"."""
        swept = _Along(source, self, parameters)
        objective, statistics = super().expect(components, swept, parameters, set_index, prior)
        if statistics is None:
            return objective, None
        rows = source.summary.sample_size[0]
        own = {"start": swept.counts["starts"] * rows, "transitions": swept.counts["transitions"] * rows}
        if self.each > 1:
            own["mixes"] = statistics["counts"].reshape(-1, self.states, self.each) * rows
        if self.is_penalised:
            objective = objective + self._log_prior(parameters) / rows
        return objective, statistics | own | {"rows": np.full((len(set_index), 1), rows)}

    def _log_prior(self, parameters: Named) -> Array | float:
        total: Array | float = 0.0
        for name in self.fitted:
            table = parameters[name].reshape(-1, math.prod(self.tables[name]))
            total += self.pseudo_counts[name] * np.add.reduce(np.log(table + (table == 0)), 1)
        return total

    def implied(self, parameters: Named) -> Named:
        return {name: parameters[name] for name in self.tables}

    def blend(self, old: Named, new: Named, step: Array) -> tuple[Named, Array]:
        steps = {name: step.reshape(-1, *(1 for _ in shape)) for name, shape in self.tables.items()}
        return {name: old[name] + steps[name] * (new[name] - old[name]) for name in self.tables}, step

    def maximise(self, statistics: Named, parameters: Named, set_index: Array) -> Named:
        """A state that is never left keeps its transitions."""
        found = {"weights": statistics["shares"]} | {name: parameters[name] for name in self.tables}
        for name in self.fitted:
            counts = np.maximum(np.maximum(statistics[name], 0) + self.pseudo_counts[name], 0) * (found[name] > 0)
            totals = np.add.reduce(counts, -1, keepdims=True)
            found[name] = np.where(totals > 0, counts / totals, found[name])
        return found

    def constrain(self, proposals: Named, plain: Named) -> None:
        """No probability falls more than tenfold."""
        proposals["weights"][:] = plain["weights"]
        for name in self.tables:
            safe = plain[name]
            is_fitted = name in self.fitted
            proposals[name][:] = normalised(np.maximum(proposals[name], 0.1 * safe) * (safe > 0)) if is_fitted else safe

    def scales(self, parameters: Named, set_index: Array) -> Named:
        """The root of the Fisher information. That of the start is for one row in a sequence, and counts for little."""
        weights = parameters["weights"]
        roots = np.sqrt(weights.reshape(-1, self.states, self.each).sum(axis=2, keepdims=True))
        found = {name: 1 / (np.sqrt(parameters[name]) + 1e-3) for name in self.tables}
        within_states = {name: roots * found[name] for name in self.tables if name != "start"}
        return within_states | {"weights": np.zeros_like(weights), "start": 1e-2 * found["start"]}


def normalised(table: Array) -> Array:
    return table / np.add.reduce(table, -1, keepdims=True)


class _Along:
    """A source that sweeps each job along the chain. It returns that job's sums, and keeps the chain's counts."""

    counts: Named

    def __init__(self, source: Sweepable, markov: Markov, parameters: Named) -> None:
        self.source = source
        self.summary = source.summary
        self.markov = markov
        self.parameters = parameters

    def sweep(self, job: Job) -> Array:
        job = self.markov.job(job, self.parameters)
        sums = self.source.sweep(job)
        self.counts = read_counts(job, sums)
        return sums[:, : job.sum_layout.size]
