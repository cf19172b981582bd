"""The forward filter and the backward smoother, scaled so that a step needs one logarithm, and yet exact.

Scaling alone would lose a state that is very improbable now, though later rows may leave no other. So a prediction
below `RARE` is found again from logarithms, and held as one: its sign tells which it is. That happens only where a
transition is all but impossible.
"""

import math

import numpy as np

from ..elementary import exp, log
from ..jit import inlined, inner, keep_small
from ..kernel import Record
from ..lanes import Block, maximum, minimum, where, zeros
from ..memory import down, load, store
from ..reductions import lane_bits, total
from ..tiles import TALL, Array, exponentiate
from .trellis import LANES, NEGLIGIBLE, RARE, STEP, Front, Trellis, possible

LOG_NEGLIGIBLE = math.log(NEGLIGIBLE)


def as_predictions(logarithms: Array) -> Array:
    """In the form that the filter holds them."""
    return np.where(logarithms > math.log(RARE), np.exp(logarithms), logarithms)


def as_logarithms(predictions: Array) -> Array:
    return np.log(predictions, out=predictions.copy(), where=predictions > 0)


@inlined
def _multiply_rows(matrix: Array, j: int, rows: int, source: Array, t: int, target: Array, place: int) -> None:
    product = zeros(source, STEP, rows)
    for i in range(len(source)):
        product += down(matrix, j, i, rows) * load(source, i, t, STEP)
    store(target, j, place, product)


@inlined
def _multiply(matrix: Array, source: Array, t: int, target: Array, place: int) -> None:
    """One step of `target` is the matrix times one step of `source`."""
    odd = len(matrix) % TALL
    for j in range(odd):
        _multiply_rows(matrix, j, 1, source, t, target, place)
    for j in range(odd, len(matrix), TALL):
        _multiply_rows(matrix, j, TALL, source, t, target, place)


@inlined
def _factor(prediction: Block) -> Block:
    """A prediction is this times the exponential of min(prediction, 0)."""
    return where(prediction > 0.0, prediction, 1.0)


@inner
def _predict_rare(chain: Record, trellis: Trellis, front: Front, t: int) -> None:
    """It leaves the logarithms of the filtered probabilities in `emissions`, for the way back."""
    keep_small()
    logarithms = trellis.emissions
    for i in range(len(logarithms)):
        scaled = log(_factor(load(front.message, i, 0, STEP)) / load(trellis.masses, 0, t, STEP))
        store(logarithms, i, t, possible(load(logarithms, i, t, STEP) - load(trellis.scores, 0, t, STEP) + scaled))
    for j in range(len(logarithms)):
        prediction = load(trellis.predicted, j, t, STEP)
        if lane_bits(prediction < RARE):
            band = range(int(chain.bands[j, 0]), int(chain.bands[j, 1]))
            top = zeros(logarithms, STEP) - np.inf
            for i in band:
                top = maximum(load(logarithms, i, t, STEP) + chain.log_out_of[i, j], top)
            mass = zeros(logarithms, STEP)
            for i in band:
                mass += exp(load(logarithms, i, t, STEP) + chain.log_out_of[i, j] - top, LOG_NEGLIGIBLE)
            exact = minimum(top + log(maximum(mass, 1.0)), 0.0)
            store(trellis.predicted, j, t, where(prediction < RARE, exact, prediction))


@inner
def _scale_for_rare(trellis: Trellis, front: Front, t: int) -> None:
    """Take one step's densities again, with the logarithms of its rare predictions added to their own."""
    keep_small()
    emissions = trellis.emissions
    top = zeros(emissions, STEP) - np.inf
    for j in range(len(emissions)):
        exponent = load(emissions, j, t, STEP) + minimum(load(front.message, j, 0, STEP), 0.0)
        store(emissions, j, t, exponent)
        top = maximum(exponent, top)
    store(trellis.scores, 0, t, top)
    for j in range(len(emissions)):
        store(trellis.filtered, j, t, exp(load(emissions, j, t, STEP) - top, LOG_NEGLIGIBLE))


@inner
def forward(chain: Record, trellis: Trellis, front: Front) -> None:
    """Each step waits for the one before, so the exponentials are all taken first, and the logarithms last."""
    keep_small()
    filtered = trellis.filtered
    predicted = trellis.predicted
    states = range(len(filtered))
    for j in states:
        for t in range(0, trellis.size, LANES):
            log_density = possible(load(trellis.emissions, j, t, STEP))
            store(trellis.emissions, j, t, log_density)
            store(filtered, j, t, log_density)
    exponentiate(filtered, trellis.size, LOG_NEGLIGIBLE, trellis.masses, trellis.scores)

    may_be_rare = True
    for t in range(0, trellis.size, LANES):
        if may_be_rare:
            _scale_for_rare(trellis, front, t)
        mass = zeros(filtered, STEP)
        for j in states:
            joint = _factor(load(front.message, j, 0, STEP)) * load(filtered, j, t, STEP)
            store(filtered, j, t, joint)
            mass += joint
        mass = maximum(mass, NEGLIGIBLE)  # it is 0 once a sequence is impossible
        store(trellis.masses, 0, t, mass)
        scale = 1.0 / mass
        _multiply(chain.into, filtered, t, predicted, t)

        least = zeros(filtered, STEP) + 1.0
        for j in states:
            prediction = load(predicted, j, t, STEP) * scale
            store(filtered, j, t, load(filtered, j, t, STEP) * scale)
            store(predicted, j, t, prediction)
            least = minimum(prediction, least)
        may_be_rare = lane_bits(least < RARE) != 0
        if may_be_rare:
            _predict_rare(chain, trellis, front, t)
        for j in states:
            store(front.message, j, 0, load(predicted, j, t, STEP))

    for t in range(0, trellis.size, LANES):
        store(trellis.scores, 0, t, load(trellis.scores, 0, t, STEP) + log(load(trellis.masses, 0, t, STEP)))


@inner
def _smooth_rare(chain: Record, trellis: Trellis, front: Front, t: int, j: int, tallies: Record) -> None:
    """Share out state j's posterior among the states before it, in the lanes where it was rare."""
    keep_small()
    prediction = load(trellis.predicted, j, t, STEP)
    posterior = load(front.message, j, 0, STEP)
    for i in range(int(chain.bands[j, 0]), int(chain.bands[j, 1])):
        share = exp(load(trellis.emissions, i, t, STEP) + chain.log_out_of[i, j] - prediction, LOG_NEGLIGIBLE)
        pairs = where(prediction > 0.0, 0.0, posterior * share)
        store(front.rare, i, 0, load(front.rare, i, 0, STEP) + pairs)
        tallies.rare[i, j] += total(pairs)


@inner
def backward(chain: Record, trellis: Trellis, front: Front, tallies: Record) -> None:
    """Each posterior comes from the next one. `predicted` is left as the ratio of that to its prediction."""
    keep_small()
    message = front.message
    states = range(len(message))
    for t in range(trellis.size - LANES, -1, -LANES):
        is_last = load(front.lengths, 0, 0, STEP) == trellis.first_step + t // LANES + 1
        if lane_bits(is_last):
            for j in states:
                store(message, j, 0, where(is_last, load(front.following, j, 0, STEP), load(message, j, 0, STEP)))
        for j in states:
            posterior = load(message, j, 0, STEP)
            prediction = load(trellis.predicted, j, t, STEP)
            if lane_bits(where(prediction > 0.0, 0.0, posterior) > 0.0):
                _smooth_rare(chain, trellis, front, t, j, tallies)
            store(trellis.predicted, j, t, posterior * where(prediction > 0.0, 1.0 / prediction, 0.0))

        _multiply(chain.out_of, trellis.predicted, t, message, np.int64(0))
        ending = where(is_last, load(front.endings, 0, 0, STEP), 0.0)
        for i in states:
            posterior = load(trellis.filtered, i, t, STEP) * (load(message, i, 0, STEP) + ending)
            posterior += load(front.rare, i, 0, STEP)
            posterior = where(posterior > NEGLIGIBLE, posterior, 0.0)  # before it turns denormal
            store(front.rare, i, 0, zeros(message, STEP))
            store(message, i, 0, posterior)
            store(trellis.emissions, i, t, posterior)
