"""One pass along sequences. Those that are cut must be joined again, by a message each way across every cut.

Most chains forget: a few dozen rows either side of a cut fix its messages to rounding. So they are guessed from such
margins. The pass then shows whether each stretch began with what its neighbours ended with, which proves them all.
"""

import numpy as np

from ..fields import Named
from ..job import Job
from ..sweep import STATISTICS
from ..tiles import Array
from .launch import Launcher, Messages, Outcome
from .plan import Plan, Sequences, shape_of
from .stretches import Cuts
from .transfers import exact_messages
from .trellis import LANES

AGREEMENT = 1e-12  # between a message and its proof: little more than the rounding of a stretch


def run(job: Job, want: int, x: Array, sequences: Sequences, n_jobs: int | None, out: Array | None = None) -> Array:
    """Sweep `x` (rows, columns), and return the sums for each chain. Results for each row go to `out`.

    The sums begin with the log-likelihood, or for `PATH` the path's log probability. The chain's own come last.
    """
    assert job.chain is not None
    launcher = Launcher(job, want, x, n_jobs)
    entries = job.chain.entries.shape[1]
    if job.d != x.shape[1] or job.k % launcher.states or sequences.last_slot >= entries:  # kernels test no bounds
        raise ValueError(f"The parameters do not suit {launcher.states} states on {x.shape[1]} columns.")
    # A chain with zeros may never forget, and then a cut sequence takes a lane for every state.
    prefers_whole = launcher.states * sequences.count >= LANES and not job.chain.transitions.all()
    plan = sequences.plan(launcher.shape, entries, prefers_whole)
    if plan.cuts is None:
        none = np.empty((launcher.batch, 0, launcher.states))
        return launcher.run(plan.everything, Messages(none, none), launcher.goes_back, want, out).sums

    outcome = _joined(launcher, plan, want, out)
    if want == STATISTICS:
        firsts = np.flatnonzero(plan.cuts.is_first)[plan.cuts.entry_slots == 0]
        _tallies(job, outcome.sums)["starts"] += plan.cuts.stretches.weights[firsts] @ outcome.first[:, firsts]
    return outcome.sums


def _tallies(job: Job, sums: Array) -> Named:
    assert job.chain is not None
    layout = shape_of(job.kernel, job.d, job.k, job.chain.transitions.shape[1]).tally_layout
    return layout.unpack(sums[:, job.sum_layout.size :])


def read_counts(job: Job, sums: Array) -> Named:
    """The expected "starts" in each state, and "transitions" between them."""
    assert job.chain is not None
    tallies = _tallies(job, sums)
    return {"starts": tallies["starts"], "transitions": tallies["pairs"] * job.chain.transitions + tallies["rare"]}


def _joined(launcher: Launcher, plan: Plan, want: int, out: Array | None) -> Outcome:
    """A pass that disproves its messages leaves better ones. Those are tried until exact ones would have cost less."""
    cuts = plan.cuts
    assert cuts is not None
    messages = _guessed(launcher, plan)
    last_error = np.inf
    for _ in range(2 + launcher.states // 2):
        outcome = launcher.run(plan.everything, messages, launcher.goes_back, want, out)
        entering = _passed_forward(launcher, cuts, outcome.leaving)
        change = np.where(entering == messages.entering, 0, entering - messages.entering)
        error = np.fmax.reduce(abs(change), None, initial=0)
        following = _passed_back(cuts, outcome.first)
        if error < AGREEMENT and not (abs(following - messages.following) > AGREEMENT).any():
            return outcome
        if error >= max(AGREEMENT, last_error / 2):
            break
        if launcher.goes_back and not launcher.is_viterbi:
            following = _passed_back(cuts, _reweighed(outcome.first, change))
        messages = Messages(entering, following)
        last_error = error
    return launcher.run(plan.everything, exact_messages(launcher, cuts), launcher.goes_back, want, out)


def _guessed(launcher: Launcher, plan: Plan) -> Messages:
    assert plan.cuts is not None and plan.heads is not None and plan.tails is not None
    nothing = np.zeros((launcher.batch, len(plan.cuts.is_first), launcher.states))
    tails = launcher.run(plan.tails, Messages(nothing, nothing), goes_back=False)
    messages = Messages(_passed_forward(launcher, plan.cuts, tails.leaving), nothing)
    if not launcher.goes_back:
        return messages
    return messages._replace(following=_passed_back(plan.cuts, launcher.run(plan.heads, messages, True).first))


def _passed_forward(launcher: Launcher, cuts: Cuts, leaving: Array) -> Array:
    entering = np.empty(leaving.shape)
    entering[:, 1:] = leaving[:, :-1]
    entering[:, cuts.is_first] = launcher.log_entries[:, cuts.entry_slots]
    return entering


def _passed_back(cuts: Cuts, first: Array) -> Array:
    following = np.empty(first.shape)
    following[:, :-1] = first[:, 1:]
    following[:, cuts.is_last] = 0
    return following


def _reweighed(posteriors: Array, change: Array) -> Array:
    """As they would have been, had the logarithms of their predictions changed so."""
    moved = posteriors * np.exp(change - change.max(axis=2, keepdims=True))
    totals = moved.sum(axis=2, keepdims=True)
    return np.where(totals > 0, moved / totals, posteriors)
