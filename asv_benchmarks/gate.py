"""What a change must not make worse. Every figure here holds steady on a busy machine. The rest is in `quality`."""

from fastem import hmm

from . import workloads
from .measures import added_megabytes, python_calls, time_over_yardstick, unit, work_of
from .sequences import Chains
from .workloads import Workload


def default_fit(case):
    """The model, and the arguments of its methods."""
    if case == "chain":
        chains = Chains("full", 100_000, 4, 8, 100_000, False)
        return hmm.GaussianHMM(8, "full", random_state=0, n_jobs=1), (chains.X, chains.lengths)
    shape = {
        "small": ("full", 300, 3, 3),
        "tall": ("full", 200_000, 6, 12),
        "wide": ("full", 2000, 128, 6),
        "many": ("diag", 50_000, 16, 300),
        "counts": ("poisson", 100_000, 16, 12),
    }[case]
    work = Workload(*shape, gap=5)
    return work.estimator(n_jobs=1), (work.X,)


class GateFits:
    """Whole default fits."""

    params = [["small", "tall", "wide", "many", "counts", "chain"]]
    param_names = ["data"]

    def setup_cache(self):
        """They repeat exactly, so one process takes them all."""
        return {case: self.figures(case) for case in self.params[0]}

    def figures(self, case):
        model, arguments = default_fit(case)
        figures = work_of(lambda: model.fit(*arguments))._asdict()  # first, so that no other counts the compiler
        model.score(*arguments)
        figures["calls"] = python_calls(lambda: model.fit(*arguments))
        figures["fit"] = added_megabytes(lambda: model.fit(*arguments))
        figures["score"] = added_megabytes(lambda: model.score(*arguments))
        return figures

    @unit("passes")
    def track_passes(self, figures, case):
        return figures[case]["passes"]

    @unit("rows x components")
    def track_evaluations(self, figures, case):
        return figures[case]["evaluations"]

    @unit("calls")
    def track_python_calls(self, figures, case):
        return figures[case]["calls"]

    @unit("MB")
    def track_memory_of_fit(self, figures, case):
        return figures[case]["fit"]

    @unit("MB")
    def track_memory_of_score(self, figures, case):
        return figures[case]["score"]


class GateKernels:
    """One plain step on one thread, which a count cannot see slowing down."""

    shapes = {
        "full 2": ("full", 100_000, 2, 16),
        "full 16": ("full", 12_000, 16, 16),
        "diag 39": ("diag", 8000, 39, 64),
        "poisson 16": ("poisson", 8000, 16, 256),
    }
    params = [[*shapes, "chain"]]
    param_names = ["kernel"]

    @unit("ratio")
    def track_time_over_yardstick(self, case):
        if case == "chain":
            chains = Chains("full", 48_000, 4, 8, 250, False)
            model = chains.model(hmm).set_params(n_jobs=1)
            arguments = chains.X, chains.lengths
        else:
            work = Workload(*self.shapes[case])
            model = work.stepper(1, n_jobs=1, warm_start=True)
            arguments = (work.X,)
        return time_over_yardstick(lambda: model.fit(*arguments), rounds=max(600 // workloads.SHRINK, 2))
