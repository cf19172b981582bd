"""The default start: short runs from careful k-means partitions and from moves, judged on unseen rows."""

import sys
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple, cast

import numpy as np

from ..approximate import run_roughly
from ..components import prior as priors
from ..components.batches import Array
from ..components.prior import Prior
from ..models.mixture import MixtureModel
from ..models.problem import Problem, for_rough_passes
from ..sources.source import Rows
from ..stopping import Stopping, default_tolerance
from .effort import Effort
from .holdout import MOST_HELD_OUT, Validation
from .judge import verdict
from .moves import DISTINCT, ISOLATED, Moves, Proposer, propose_moves
from .samples import Samples
from .seeding import Seeding

FIRST_RUN = Stopping(tol=1e-4, max_iter=20)  # enough to lose k-means' hard edges
SHORT_RUN = Stopping(tol=1e-4, max_iter=12)  # after a move, most components are settled already
LONG_RUN = Stopping(tol=2e-5, max_iter=40)  # what a sample settles need not be settled on all the data
TRIAL_RUN = Stopping(tol=1e-4, max_iter=3)  # shows whether a move that left the other components alone is a gain
LAST_GAINS = 8  # about how many times its last gain a run has still to come
DEAR_WORK = 2**23  # multiply-adds in a pass, beyond which it takes longer than the Python around it
CLEAR_GAIN = 0.1  # nats, for each row of an average component: parting two clusters gains several times as much
# With so many components, the seeds of k-means++ reach every far group, and the luck of single moves averages out.
MANY = 256
MOST_ROUNDS = 10  # of moves on one sample. Each may move many components


class Candidates(NamedTuple):
    """A batch of fits, each with the prior for its next run."""

    parameters: Array
    set_index: Array
    objective: Array
    spikes: Array  # (fits, k)
    prior: Prior

    def take(self, fits: Array) -> "Candidates":
        return Candidates(
            self.parameters[fits], self.set_index[fits], self.objective[fits], self.spikes[fits], self.prior.take(fits)
        )

    def spliced(self, model: MixtureModel, others: "Candidates", components: Array) -> "Candidates":
        """With the others' in place of the components of a mask (fits, k)."""
        parameters = model.spliced(self.parameters, others.parameters, components)
        return others._replace(parameters=parameters, prior=self.prior.spliced(others.prior, components))

    def followed_by(self, others: "Candidates") -> "Candidates":
        parameters, set_index, objective, spikes = map(np.concatenate, zip(self[:4], others[:4], strict=True))
        return Candidates(parameters, set_index, objective, spikes, priors.joined([self.prior, others.prior]))


class Stage:
    """The race on one sample of each data set."""

    def __init__(self, seeding: Seeding, rows: Rows, effort: Effort) -> None:
        self.seeding = seeding
        self.model = seeding.model
        self.rows = cast(Rows, for_rough_passes(self.model, rows, effort.source))
        self.is_dear = self.model.components.work() * rows.summary.n_rows >= DEAR_WORK
        self.effort = effort

    @cached_property
    def validation(self) -> Validation:
        """Every row is held out in turn, if those of a rare cluster may decide a move."""
        return Validation(self.model, self.rows, most_rows=sys.maxsize if self.model.k < MANY else MOST_HELD_OUT)

    def from_partitions(self, labels: Array, set_index: Array, shrinkage: Array) -> Candidates:
        parameters = self.seeding.from_labels(self.rows, labels, set_index)
        statistics = self.model.implied(parameters, set_index, None)
        sample_size = self.rows.summary.sample_size[set_index]
        prior = self.model.prior(statistics, parameters, set_index, sample_size, None)
        prior = prior._replace(shrinkage=shrinkage)
        unknown = np.full(len(set_index), -np.inf)
        return Candidates(parameters, set_index, unknown, np.zeros(prior.support.shape, bool), prior)

    def run(self, step: str, fits: Candidates, stopping: Stopping = SHORT_RUN) -> Candidates:
        prior = fits.prior.resized(self.rows.summary.sample_size[fits.set_index])
        # With under ten rows for each parameter, most of what is gained late is overfitting.
        stopping = stopping._replace(tol=stopping.tol * np.maximum(10 * self.model.size / prior.sample_size, 1))
        problem = Problem(self.model, self.rows, fits.set_index, prior)
        result = run_roughly(problem, fits.parameters, stopping)
        self.effort.add(step, self.rows, fits.set_index, result.n_passes)
        spikes = self.model.spikes(result.parameters, fits.set_index, prior)
        return Candidates(result.parameters, fits.set_index, result.objective, spikes, prior)

    def assessed(self, fits: Candidates, tune: bool) -> tuple[Candidates, Array]:
        """The fits with new priors, and their scores on held-out rows. `tune` gives each its best shrinkage."""
        prior, scores = self.validation.assess(fits.parameters, fits.set_index, fits.prior, tune)
        return fits._replace(prior=prior), scores

    def judged(self, fits: Candidates, choices: int, tune: bool = False) -> tuple[Candidates, Array, Array]:
        """The assessed fits, each set's winner among them, and its best scorer.

        The batch holds each set's plainest choice, then each set's next, and so on. Only the soundest compete.
        """
        fits, scores = self.assessed(fits, tune)
        index = np.arange(len(scores)).reshape(choices, -1).T
        faults = self.model.flaws(fits.parameters, fits.spikes, self.model.k)
        faults = np.where(self.model.valid(fits.parameters), faults, np.inf)[index]
        scores = np.where((faults == faults.min(axis=1, keepdims=True))[..., None], scores[index], -np.inf)
        winners, best = verdict(scores, self.validation.folds, fits.set_index[index[:, 0]])
        return fits, index[:, 0] + len(index) * winners, index[:, 0] + len(index) * best

    def improved(self, leaders: Candidates, least_gain: float, rng: np.random.Generator) -> tuple[Candidates, bool]:
        """Each set's leader after all the moves that are accepted, and whether there were any."""
        k = self.model.k

        def merges_and_splits(fits: Candidates, most: Array) -> Moves:
            sizes = np.full(len(most), k)
            return propose_moves(
                self.model, self.rows, fits.parameters, fits.set_index, sizes, fits.spikes, most, rng, least_gain
            )

        def other_move(propose: Proposer, fits: Candidates, most: Array) -> Moves:
            return propose(self.model, self.rows, fits.parameters, fits.set_index, fits.spikes)

        leaders, any_accepted = self._moved(leaders, merges_and_splits, isolated=least_gain >= ISOLATED)
        for propose in self.seeding.other_moves:
            leaders, accepted = self._moved(leaders, partial(other_move, propose), isolated=False)
            any_accepted |= accepted
        return leaders, any_accepted

    def _moved(
        self, leaders: Candidates, propose: Callable[[Candidates, Array], Moves], isolated: bool
    ) -> tuple[Candidates, bool]:
        """The same for one kind of move."""
        k = self.model.k
        count = len(leaders.set_index)
        any_accepted = False
        most = np.full(count, k)  # the moves to make at once
        for _ in range(MOST_ROUNDS):
            set_index = np.flatnonzero(most)
            moves = propose(leaders.take(set_index), most[set_index])
            most[set_index] = moves.counts
            set_index = set_index[moves.counts > 0]
            labels = moves.labels[moves.counts > 0]
            if not len(set_index):
                break
            stayers = leaders.take(set_index)
            movers = self.from_partitions(labels, set_index, stayers.prior.shrinkage)
            if self.is_dear:
                movers = stayers.spliced(self.model, movers, moves.touched[moves.counts > 0])
            winners, accepted = self._duel(stayers, movers, most[set_index], isolated)
            places = np.arange(count)
            places[set_index] = count + np.arange(len(set_index))
            leaders = leaders.followed_by(winners).take(places)
            any_accepted |= bool(accepted.any())
            # One bad move can sink the others, so the best of a refused lot is tried alone.
            most[set_index] = np.where(accepted, k, (most[set_index] > 1) & (k < MANY))
            if not most.any():
                break
        return leaders, any_accepted

    def _duel(self, leaders: Candidates, movers: Candidates, moves: Array, isolated: bool) -> tuple[Candidates, Array]:
        """The winners, and which are movers. The leaders run on too, so that more iterations are no advantage.

        An `isolated` group is a cluster beyond doubt, though its gain may be lost in a sample's noise. A move to
        one is therefore the plain choice, which stands unless it is significantly worse.
        """
        count = len(leaders.set_index)
        plain, other = np.arange(2 * count).reshape(2, -1)
        moved, stayers = (plain, other) if isolated else (other, plain)
        both = movers.followed_by(leaders) if isolated else leaders.followed_by(movers)
        fits = self.run("moves", both, TRIAL_RUN if self.is_dear else SHORT_RUN)
        gains = fits.objective[moved] - fits.objective[stayers]
        least = CLEAR_GAIN * moves / self.model.k if self.is_dear else 0
        if self.model.k >= MANY:
            accepted = gains > least
            return fits.take(np.where(accepted, moved, stayers)), accepted
        sound = not self.model.flaws(leaders.parameters, leaders.spikes, self.model.k).any()
        if sound and not isolated and (gains < least).all():
            return fits.take(stayers), np.zeros(count, bool)  # they lose even on the rows that they have seen
        fits, winners, _ = self.judged(fits, 2, tune=not isolated)
        return fits.take(winners), winners == moved


def race(seeding: Seeding, samples: Samples, set_index: Array, rng: np.random.Generator, effort: Effort) -> Candidates:
    """A start for each data set."""
    model = seeding.model
    leaders = _leaders(seeding, samples, set_index, rng, effort)
    if not samples.is_large or model.k >= MANY:
        return leaders

    # A rare cluster that is still missing shows among the rows that the leader explains worst.
    for _ in range(MOST_ROUNDS):
        leaders, moved = Stage(seeding, samples.around(model, leaders.parameters), effort).improved(
            leaders, ISOLATED, rng
        )
        if not moved:
            break
    return leaders


def _leaders(
    seeding: Seeding, samples: Samples, set_index: Array, rng: np.random.Generator, effort: Effort
) -> Candidates:
    """The best on the first sample, and then on each larger one."""
    model = seeding.model
    stage = Stage(seeding, samples.first(), effort)
    labels = seeding.partitions(stage.rows, set_index, rng)
    each = np.tile(set_index, len(labels))
    fits = stage.from_partitions(labels.reshape(len(each), -1), each, np.full(len(each), model.shrinkage.unit))
    fits = stage.assessed(fits, tune=True)[0]
    fits = stage.run("k-means starts", fits, SHORT_RUN if stage.is_dear else FIRST_RUN)
    objectives = fits.objective.reshape(len(labels), -1)
    if (abs(objectives - objectives[0]) < FIRST_RUN.tol).all():  # they have all found the same fit
        winners = best = set_index
    else:
        fits, winners, best = stage.judged(fits, len(labels), tune=True)
        winners = winners if seeding.has_plain_choice else best
    leaders = stage.improved(fits.take(winners), DISTINCT, rng)[0]
    if not samples.is_large:
        return leaders

    final_tol = default_tolerance(model.k, model.size, effort.source.summary.sample_size)
    long_run = LONG_RUN._replace(tol=np.maximum(LONG_RUN.tol, final_tol / LAST_GAINS))
    for size in samples.larger_sizes():
        stage = Stage(seeding, samples.of_size(size), effort)
        if winners[0] == best[0]:
            leaders = stage.run("larger sample", leaders, long_run)
        else:  # more rows can show that a lead which was not significant is real
            rivals = leaders.followed_by(fits.take(best))
            rivals = stage.run("larger sample", rivals, SHORT_RUN if stage.is_dear else LONG_RUN)
            fits, winners, best = stage.judged(rivals, 2)
            leaders = fits.take(winners)
    return leaders
