"""The one way to fit a model: choose starts, run EM from each, and return the best."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .components.batches import Array
from .components.prior import Prior
from .em import Callback
from .kernels.blas import serial_blas
from .limits import require_room
from .models.mixture import MixtureModel
from .runner import Runner, Solution
from .sources.source import Source
from .starts.choose import choose_starts
from .starts.effort import Effort
from .starts.seeding import Seeding, Starts
from .stopping import Stopping, default_tolerance

BLAS_WORK = 2**18  # parameters times rows: below this no matrix wakes BLAS's threads, and limiting them takes time


class Settings(NamedTuple):
    tol: Array | None = None  # for each data set and unit of weight, or None for the default rule
    max_iter: int = 1000
    n_init: int = 1
    init_params: str = "race"
    accelerate: bool = True
    shrinkage: float | None = None  # pseudo-rows, or None to let unseen rows choose


class WarmStart(NamedTuple):
    """A mixture for each data set, from which its fit begins."""

    parameters: Array
    keeps_prior: bool = False  # or else it finds its own, as a new fit does
    prior: Prior | None = None
    objective: float = -np.inf  # the last one, if this is the same problem as before


class Progress(NamedTuple):
    start: Callable[[str], None] = lambda step: None  # told of each step towards the start
    iteration: Callback = None


def solve(
    model: MixtureModel, source: Source, starts: Seeding | WarmStart, settings: Settings, rng: np.random.Generator,
    progress: Progress = Progress(),  # noqa: B008
) -> Solution:  # fmt: skip
    """Fit the model to every data set of the source."""
    require_room(model.k, model.d, model.size * settings.n_init)
    has_one_start = isinstance(starts, WarmStart) or starts.is_complete or not starts.has_choices
    tries = 1 if has_one_start else settings.n_init
    set_index = np.arange(source.summary.n_sets).repeat(tries)
    if settings.tol is None:
        tol = default_tolerance(model.k, model.size, source.summary.sample_size)
        stopping = Stopping(tol[set_index], settings.max_iter, projected=True)
    else:
        stopping = Stopping(settings.tol[set_index], settings.max_iter)
    effort = Effort(source, progress.start)
    runner = Runner(model, source, set_index, tries, stopping, settings.accelerate, effort, progress.iteration)
    shrinkage = settings.shrinkage if model.shrinkage.unit else 0

    with serial_blas() if model.size * source.summary.n_rows > BLAS_WORK else contextlib.nullcontext():
        if isinstance(starts, Seeding):
            runs = runner.settled(shrinkage, choose_starts(starts, source, settings.init_params, tries, rng, effort))
        elif starts.keeps_prior:
            runs = runner.under(starts.prior, starts.parameters, starts.objective)
        else:
            runs = runner.settled(shrinkage, Starts(starts.parameters))
        return runner.best(runs)
