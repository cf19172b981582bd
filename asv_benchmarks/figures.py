"""Print the iteration table of docs/performance.md, and draw its chart. It needs scikit-learn-intelex.

Usage: python -m asv_benchmarks.figures [CHART]
"""

import sys

from .machine import peak_flops
from .workloads import SHAPES, Workload, seconds

HEADINGS = "covariance, n, d, k", "fastem, ms", "float32, ms", "oneDAL", "scikit-learn", "reference", "share of peak"


def main(chart=None):
    peak = peak_flops()
    leads = {}
    print(f"FMA peak: {peak / 1e9:.0f} GFLOP/s\n")
    print("|", " | ".join(HEADINGS), "|\n" + "|---" * len(HEADINGS) + "|")
    for shape in SHAPES:
        work = Workload(*shape)
        name = "{}, {:,}, {}, {}".format(*shape)
        ours = work.iteration_seconds(20)
        narrow = Workload(*shape, "float32").iteration_seconds(20)
        onedal = share = ""
        if shape[0] in ("full", "diag"):
            onedal = f"{work.onedal_iteration_seconds() / ours:.1f}x"
            share = f"{work.dense_flops() / ours / peak:.0%}"
        leads[name] = work.sklearn_iteration_seconds() / ours
        plain = seconds(work.reference_step, 1) / ours
        cells = name, f"{ours * 1e3:.1f}", f"{narrow * 1e3:.1f}", onedal, f"{leads[name]:.1f}x", f"{plain:.0f}x", share
        print("|", " | ".join(cells), "|", flush=True)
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
