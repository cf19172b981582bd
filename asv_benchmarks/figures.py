"""Print the table of docs/performance.md, and draw its chart. Usage: python -m asv_benchmarks.figures [CHART]"""

import sys

from .machine import peak_flops
from .workloads import SHAPES, Workload, seconds


def main(chart=None):
    peak, leads = peak_flops(), {}
    print(f"FMA peak: {peak / 1e9:.0f} GFLOP/s\n")
    print(
        "| covariance, n, d, k | fastem, ms | float32, ms | scikit-learn | reference | share of peak |\n"
        + "|---" * 6
        + "|"
    )
    for shape in SHAPES:
        work, name = Workload(*shape), "{}, {:,}, {}, {}".format(*shape)
        ours, narrow = work.iteration_seconds(), Workload(*shape, "float32").iteration_seconds()
        leads[name], plain = work.sklearn_iteration_seconds() / ours, seconds(work.reference_step, 1) / ours
        share = f"{work.dense_flops() / ours / peak:.0%}" if shape[0] in ("full", "diag") else ""
        print(
            f"| {name} | {ours * 1e3:.1f} | {narrow * 1e3:.1f} | {leads[name]:.1f}x | {plain:.0f}x | {share} |",
            flush=True,
        )
    if chart:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
        ax.bar_label(ax.barh(list(leads), list(leads.values())), fmt=" %.1fx")
        ax.invert_yaxis()
        ax.margins(x=0.12)
        ax.set(xlabel="times as fast as scikit-learn, for one iteration", ylabel="covariance, n, d, k")
        plt.savefig(chart, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
