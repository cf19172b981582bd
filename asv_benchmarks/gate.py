"""What a change must not make worse. Every figure here holds steady on a busy machine. The rest is in `quality`."""

from fastem import hmm

from . import workloads
from .measures import added_megabytes, last_pass, over_yardstick, python_calls, unit, work_of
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
    """One pass on one thread, which a count cannot see slowing down."""

    shapes = {
        "full 2": ("full", 60_000, 2, 16),
        "full 16": ("full", 10_000, 16, 16),
        "diag 39": ("diag", 5000, 39, 64),
        "poisson 16": ("poisson", 5000, 16, 256),
    }
    params = [[*shapes, "chain"]]
    param_names = ["kernel"]

    def one_pass(self, case):
        if case == "chain":
            chains = Chains("full", 32_000, 4, 8, 125, False)
            return last_pass(lambda: chains.model(hmm).set_params(n_jobs=1).fit(chains.X, chains.lengths))
        work = Workload(*self.shapes[case])
        return last_pass(lambda: work.stepper(1, n_jobs=1).fit(work.X))

    @unit("ratio")
    def track_time_over_yardstick(self, case):
        return over_yardstick([self.one_pass(case) for _ in range(8)], max(150 // workloads.SHRINK, 1))
