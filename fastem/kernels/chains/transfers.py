"""The exact messages between stretches, for a chain that does not forget.

Each stretch is run forwards from every state, in as many lanes. That gives its transfer matrix: the log probability
of its rows and of the next state, given its first state. These are then multiplied in order.
"""

import functools

import numpy as np

from ..tiles import Array
from .launch import Launcher, Messages
from .stretches import Cuts

MOST_VALUES = 2**20  # in the matrices that are held at once. Beyond that, they are found again on the way back


def _transfers(launcher: Launcher, cuts: Cuts, first: int, last: int) -> tuple[Array, Array]:
    """The matrices (chains, stretches, states, states), and the same for the rows alone, which lacks the last axis."""
    k = launcher.states
    count = last - first
    copies = cuts.stretches.take(np.arange(first, last).repeat(k))
    copies = copies._replace(slots=launcher.log_entries.shape[1] + np.arange(count * k))
    certain = np.tile(np.log(np.eye(k)), (launcher.batch, count, 1))
    outcome = launcher.run(launcher.shape.schedule(copies), Messages(certain, np.zeros(certain.shape)), goes_back=False)
    likelihoods = outcome.likelihoods.reshape(-1, count, k)
    return likelihoods[..., None] + outcome.leaving.reshape(-1, count, k, k), likelihoods


def exact_messages(launcher: Launcher, cuts: Cuts) -> Messages:
    count = len(cuts.is_first)
    add = np.maximum if launcher.is_viterbi else np.logaddexp
    step = max(1, MOST_VALUES // (launcher.batch * launcher.states**2))
    waves = [range(first, min(first + step, count)) for first in range(0, count, step)]
    transfers = functools.lru_cache(1)(lambda wave: _transfers(launcher, cuts, wave.start, wave.stop))

    entering, following = np.zeros((2, launcher.batch, count, launcher.states))
    entering[:, cuts.is_first] = launcher.log_entries[:, cuts.entry_slots]
    for wave in waves:
        matrices, likelihoods = transfers(wave)
        for place, cut in enumerate(wave):
            if not cuts.is_last[cut]:
                joint = add.reduce(entering[:, cut, :, None] + matrices[:, place], 1)
                total = add.reduce(entering[:, cut] + likelihoods[:, place], 1, keepdims=True)
                np.fmax(joint - total, -np.inf, out=entering[:, cut + 1])

    for wave in reversed(waves if launcher.goes_back else []):
        matrices, likelihoods = transfers(wave)
        before = entering[:, wave.start : wave.stop]
        given_next = _posteriors(before[..., None] + matrices, launcher.is_viterbi)
        at_end = _posteriors(before + likelihoods, launcher.is_viterbi)
        for place, cut in reversed(list(enumerate(wave))):
            if cuts.is_first[cut]:
                continue
            if cuts.is_last[cut]:
                following[:, cut - 1] = at_end[:, place]
            else:
                following[:, cut - 1] = (given_next[:, place] @ following[:, cut, :, None])[..., 0]
    return Messages(entering, following)


def _posteriors(log_joint: Array, is_viterbi: bool) -> Array:
    """Of each stretch's first state, which is on axis 2. They are 0 for what is impossible."""
    if is_viterbi:
        return np.moveaxis(np.eye(log_joint.shape[2])[log_joint.argmax(axis=2)], -1, 2)
    joint = np.exp(log_joint - log_joint.max(axis=2, keepdims=True))
    return np.fmax(joint / joint.sum(axis=2, keepdims=True), 0)
