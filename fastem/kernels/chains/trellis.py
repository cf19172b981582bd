"""What the recursions work on. Each lane holds one stretch of a sequence, and all step through time together."""

from typing import NamedTuple

import numpy as np

from ..fields import Named, Shapes
from ..jit import REGISTER_BITS, inlined
from ..lanes import Block, where
from ..tiles import WIDE, Array

# The registers of one step. Two keep the multipliers busy, and a padded tile must hold whole steps.
STEP = WIDE if WIDE % 2 else 2
LANES = STEP * REGISTER_BITS // 64

IMPOSSIBLE = -1e280  # a lower log density is minus infinity, which a kernel could not multiply by 0
RARE = 1e-40  # a state that is less probable than this, before its row is seen, is held as a logarithm
NEGLIGIBLE = 1e-100  # a density or probability that cannot show in a sum of at least RARE, even over a mass of RARE


class Trellis(NamedTuple):
    """One tile's states. Its columns are the lanes of one step, then those of the next."""

    emissions: Array  # (states, columns): log densities, and at last the posterior probabilities
    filtered: Array  # the same shape: given the rows up to this step
    predicted: Array  # the same shape: of the next step, given those rows
    scores: Array  # (1, columns): the log density of each row, given those before it. The next tile takes it over
    masses: Array  # (1, columns): likewise, what is left of that density once it is scaled
    size: int  # the columns in use
    first_step: int


class Front(NamedTuple):
    """What each lane carries from tile to tile: (states or 1, lanes) each."""

    message: Array  # going forwards, the prediction for the next row; going back, the posterior of the last one
    following: Array  # the posterior of the row after the stretch, or 0 if there is none
    rare: Array  # the part of a posterior that leads to rare states
    lengths: Array
    endings: Array  # the stretch's weight if its sequence ends with it, or else 0
    likelihoods: Array
    states: Array  # (lanes,): for tracing a path back


def transition_shapes(k: int) -> Shapes:
    """Row j of "into" holds the probabilities of moving into state j, and its "bands" bound those above 0.

    The logarithms have a last column of zeros, for the end of a sequence.
    """
    return {"into": (k, k), "out_of": (k, k), "log_out_of": (k, k + 1), "bands": (k, 2)}


def transition_fields(transitions: Array) -> Named:
    out_of = np.where(transitions > NEGLIGIBLE, transitions, 0)
    into = transitions.swapaxes(1, 2)
    is_possible = into > 0
    bands = np.empty((*into.shape[:2], 2))
    bands[..., 0] = is_possible.argmax(axis=2)
    bands[..., 1] = into.shape[2] - is_possible[..., ::-1].argmax(axis=2)
    log_out_of = np.concatenate([np.log(transitions), np.zeros((*into.shape[:2], 1))], axis=2)
    return {"into": out_of.swapaxes(1, 2), "out_of": out_of, "log_out_of": log_out_of, "bands": bands}


def tally_shapes(k: int) -> Shapes:
    """The expected transitions are "pairs" times their probabilities, plus those into "rare" states."""
    return {"starts": (k,), "pairs": (k, k), "rare": (k, k)}


@inlined
def possible(log_density: Block) -> Block:
    """Minus infinity for what is impossible, or NaN."""
    return where(log_density > IMPOSSIBLE, log_density, -np.inf)
