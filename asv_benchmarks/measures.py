"""Figures that a busy machine cannot move: counts of work, added memory, and times beside a yardstick."""

import cProfile
import pathlib
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from unittest import mock

import numpy as np

import fastem
from fastem.kernels import launch
from fastem.kernels.chains.launch import Launcher
from fastem.sources.source import Rows

LEAST_MEGABYTES = 1  # below this, a change is Python's own small objects


def unit(name):
    """Label a `track_` benchmark."""

    def label(function):
        function.unit = name
        return function

    return label


def added_megabytes(call):
    """The most that the call holds at once, beyond what was there before it.

    It runs on a new thread, which has no buffers left from an earlier pass.
    """
    tracemalloc.start()
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(call).result()
        return max(tracemalloc.get_traced_memory()[1] / 1e6, LEAST_MEGABYTES)
    finally:
        tracemalloc.stop()


class Work(NamedTuple):
    passes: int  # of one model over any rows, those of starts and of held-out folds included
    evaluations: int  # of one component at one row


def work_of(call):
    passes = evaluations = 0
    run_rows = launch.run
    run_chains = Launcher.run

    def count(job, pairs):
        nonlocal passes, evaluations
        passes += len(job.constant)
        evaluations += len(job.constant) * int(pairs)

    def counted_rows(job, want, x, row_arrays, n_jobs=None, out=None, shortlists=None):
        if shortlists is None:
            count(job, x.shape[-2] * job.k)
        else:
            count(job, np.count_nonzero(shortlists.components >= 0) * shortlists.tile_rows)
        return run_rows(job, want, x, row_arrays, n_jobs, out, shortlists)

    def counted_chains(launcher, schedule, *arguments, **options):
        count(launcher.job, schedule.table[:, 1].sum() * launcher.job.k)
        return run_chains(launcher, schedule, *arguments, **options)

    with mock.patch.object(launch, "run", counted_rows), mock.patch.object(Launcher, "run", counted_chains):
        call()
    return Work(passes, evaluations)


def python_calls(call):
    """Of the package's own functions. They are nearly all the time of a small fit."""
    with cProfile.Profile() as profile:
        call()
    package = str(pathlib.Path(fastem.__file__).parent)
    return sum(
        each.callcount for each in profile.getstats() if getattr(each.code, "co_filename", "").startswith(package)
    )


def last_pass(call):
    """A function that repeats the call's last pass over the data, without the Python around it."""
    with mock.patch.object(Rows, "sweep", autospec=True, side_effect=Rows.sweep) as sweep:
        call()
    return lambda: Rows.sweep(*sweep.call_args.args, **sweep.call_args.kwargs)


def over_yardstick(calls, rounds):
    """The best time of some like calls, over that of fixed arithmetic, with which they take turns.

    A call should last a millisecond or two on one thread. Some rounds then run undisturbed even under load, and
    whatever slows the whole machine slows both. Each runs on a new thread, in case its buffers lie badly in memory.
    """
    values = np.linspace(1, 2, 4000)
    out = np.empty_like(values)

    def yardstick():
        for _ in range(200):
            np.exp(values, out=out)

    def timed(function):
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    def take_turns(call):
        return [(timed(call), timed(yardstick)) for _ in range(rounds)]

    times = []
    for call in calls:
        with ThreadPoolExecutor(1) as pool:
            times += pool.submit(take_turns, call).result()
    ours, theirs = np.min(times, axis=0)
    return ours / theirs
