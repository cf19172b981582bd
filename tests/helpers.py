import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
ORACLES = json.loads((DATA / "oracles.json").read_text())
KINDS = ("full", "tied", "diag", "spherical")
TEXTBOOK = dict(accelerate=False, tol=0)
IGNORE_CONVERGENCE = "ignore::sklearn.exceptions.ConvergenceWarning"


def table(name):
    return load_iris().data if name == "iris" else np.loadtxt(DATA / f"{name}.csv", delimiter=",", skiprows=1, ndmin=2)


def blobs(n=600, d=3, k=3, gap=20.0, seed=0):
    """Correlated clusters of unit scale, whose centres are at least `gap` apart, and their labels."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(n) % k)
    centres = gap * np.arange(k)[:, None] * rng.choice([-1, 1], d) / np.sqrt(d) + 0.2 * gap * rng.normal(
        size=(k, d)
    ) * (d > 1)
    roots = np.eye(d) + 0.3 * rng.normal(size=(k, d, d)) / np.sqrt(d)
    return centres[labels] + np.einsum("nij,nj->ni", roots[labels], rng.normal(size=(n, d))), labels


def unit_covariances(kind, k, d):
    return {"tied": np.eye(d), "diag": np.ones((k, d)), "spherical": np.ones(k)}.get(
        kind, np.tile(np.eye(d), (k, 1, 1))
    )


def start(X, k, kind="full"):
    """Settings that fix a Gaussian start: the first rows, equal weights and unit covariances."""
    means, precisions = np.nan_to_num(np.array(X[:k], float)), unit_covariances(kind, k, X.shape[1])
    return dict(
        n_components=k,
        covariance_type=kind,
        weights_init=np.full(k, 1 / k),
        means_init=means,
        precisions_init=precisions,
    )


def matrices(model):
    """The covariances as (k, d, d), whatever their type."""
    (k, d), covariances = model.means_.shape, np.asarray(model.covariances_, float)
    if model.covariance_type in ("diag", "spherical"):
        return covariances.reshape(k, -1, 1) * np.eye(d)
    return np.broadcast_to(covariances, (k, d, d))


def assert_same_fit(model, other, tolerance=1e-9):
    for name in ("weights_", "means_", "covariances_"):
        if hasattr(model, name):
            np.testing.assert_allclose(getattr(model, name), getattr(other, name), rtol=tolerance, atol=tolerance)


def same_partition(labels, truth):
    return len(set(zip(labels, truth, strict=True))) == len(set(labels)) == len(set(truth))


def run_python(code, cwd=ROOT, **environment):
    """Run code in a fresh process with two Numba threads, and return what it prints. None unsets a variable."""
    merged = {
        **os.environ,
        "NUMBA_NUM_THREADS": "2",
        "PYTHONPATH": os.pathsep.join([str(cwd), str(ROOT)]),
        **environment,
    }
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        cwd=cwd,
        env={name: str(value) for name, value in merged.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
