"""Cheap passes: truncated ones for many components, and float32 ones for large data. The last pass is exact."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

import fastem
from fastem import GaussianMixture, approximate, reference
from fastem.kernels import launch, sweep
from fastem.kernels.launch import Shortlists
from fastem.sources.truncated import Truncated
from fastem.sources.validation import InputRules, as_rows
from tests.helpers import IGNORE_CONVERGENCE, KINDS, blobs, run_python, start
from tests.kernels.test_contract import DENSE_KERNELS, K, case

pytestmark = pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
MANY = 300


def crowd(n=24_000, d=6, spread=4.0):
    """Hundreds of clusters, each of which overlaps a few others."""
    rng = np.random.default_rng(0)
    centres = spread * rng.normal(size=(MANY, d))
    return centres[np.arange(n) % MANY] + rng.normal(size=(n, d))


@pytest.fixture
def passes(monkeypatch):
    """The precision of each pass that adds up statistics, and the mean number of components that a row met."""
    found = []
    run = launch.run

    def recording(job, want, x, arrays, n_jobs=None, out=None, shortlists=None):
        if want == sweep.STATISTICS and shortlists is None:
            found.append((job.precision.name, job.k))
        elif want == sweep.STATISTICS:
            ends = (np.c_[shortlists.components, np.full(len(shortlists.components), -1)] < 0).argmax(axis=1)
            found.append((job.precision.name, ends.mean()))
        return run(job, want, x, arrays, n_jobs, out, shortlists)

    monkeypatch.setattr(launch, "run", recording)
    return found


@pytest.mark.parametrize("name", [kernel.name for kernel in DENSE_KERNELS if kernel.truncates])
def test_a_truncated_sweep_is_the_reference_on_each_tiles_shortlist(name):
    one = case(name, 0.15)
    rng = np.random.default_rng(0)
    order = rng.permutation(600)[:530]
    components = np.array([rng.permutation(K)[:6] for _ in range(11)], np.int32)
    components[::2, 3] = -1
    is_listed = np.zeros((600, K), bool)
    for tile, listed in enumerate(components):
        is_listed[np.ix_(order[50 * tile : 50 * tile + 50], listed[: 6 if tile % 2 else 3])] = True
    log_joint = np.where(is_listed, one.log_joint, -np.inf)[order]
    responsibilities = np.zeros((600, K))
    responsibilities[order] = softmax(log_joint, axis=1)

    shortlists = Shortlists(order, components, np.zeros((11, 6)), 50)
    log_likelihood, statistics = one.job.read(
        launch.run(one.job, sweep.STATISTICS, one.rows.x, {}, 1, None, shortlists) / 600
    )
    assert_allclose(log_likelihood, logsumexp(log_joint, axis=1).sum() / 600, rtol=1e-10)
    assert_allclose(statistics["counts"][0], responsibilities.mean(axis=0), atol=1e-10)
    assert_allclose(*one.last_column(statistics, responsibilities), atol=1e-9)
    assert_allclose(shortlists.masses[1], responsibilities[order[50:100]].sum(axis=0)[components[1]])


def test_truncation_and_large_factors_work_with_the_jit_off():
    code = """
    from tests.test_approximate import test_a_truncated_sweep_is_the_reference_on_each_tiles_shortlist as check
    check("Full")
    """
    run_python(code, NUMBA_DISABLE_JIT=1)


@pytest.mark.parametrize("kind", [*KINDS, "VEI", "EEV"])
def test_a_truncated_fit_ends_as_high_as_textbook_em_with_an_exact_bound(kind, passes):
    X = crowd()
    settings = start(X, MANY, kind) | {"tol": 1e-3, "reg_covar": 1e-6}
    model = GaussianMixture(**settings).fit(X)
    met = [count for _, count in passes]
    assert model.converged_ and model.n_iter_ == len(model.lower_bounds_)
    assert np.median(met) < MANY / 4 and passes[-1] == ("float64", MANY)
    assert model.score(X) > GaussianMixture(**settings, accelerate=False).fit(X).score(X) - 0.02
    assert 0 <= model.score(X) - model.lower_bound_ < 1e-3
    assert np.diff(model.lower_bounds_).min() > -1e-3
    assert_allclose(model.log_likelihood_, model.score(X) * len(X))


def test_textbook_em_is_never_approximated(passes):
    X = crowd()
    GaussianMixture(**start(X, MANY), max_iter=6, accelerate=False, shrinkage=0).fit(X)
    assert passes == [("float64", MANY)] * 6


def test_max_iter_counts_the_exact_pass_and_a_tight_tolerance_is_met_by_exact_ones(passes):
    X = crowd(spread=8.0)
    model = GaussianMixture(**start(X, MANY, "diag"), max_iter=5, tol=0, shrinkage=0).fit(X)
    assert (model.n_iter_, model.converged_, passes[-2][1] < MANY) == (5, False, True)
    model.set_params(max_iter=500, tol=1e-9).fit(X)
    assert model.converged_ and abs(np.diff(model.lower_bounds_)[-1]) < 1e-9 and passes[-2][1] == MANY


def test_components_that_all_overlap_stay_dense(passes):
    X = crowd(spread=0.1) / 10
    GaussianMixture(**start(X, MANY, "diag"), max_iter=5, tol=0, shrinkage=0).fit(X)
    assert {count for _, count in passes} == {MANY}


def test_stale_shortlists_are_built_anew():
    X = crowd()
    rows = as_rows(X, InputRules())
    truncated = Truncated(rows)
    for means in X[:MANY], X[:MANY][::-1]:  # every component jumps
        fitted = GaussianMixture.from_parameters(np.full(MANY, 1 / MANY), means, np.ones(MANY), "spherical")._fitted()
        job = fitted.normals(sweep.SCORES).job(np.zeros(1, int), rows.summary)
        assert 0 <= rows.sweep(job)[0, 0] - truncated.sweep(job)[0, 0] < 0.01


def test_weights_restarts_and_other_components_are_truncated_too(passes):
    X = crowd()
    weights = np.random.default_rng(0).integers(3, size=len(X))
    settings = dict(n_components=MANY, covariance_type="diag", init_params="k-means++", tol=1e-3, random_state=0)
    for estimator, more in (GaussianMixture, {"n_init": 2}), (fastem.StudentTMixture, {}):
        passes.clear()
        model = estimator(**settings, **more, shrinkage=0).fit(X, sample_weight=weights)
        assert min(count for _, count in passes) < MANY / 4
        dense = estimator(**settings, **more, shrinkage=0, accelerate=False).fit(X, sample_weight=weights)
        assert model.score(X, sample_weight=weights) > dense.score(X, sample_weight=weights) - 0.02


def test_a_truncated_fit_repeats_on_any_number_of_threads():
    code = """
    import numpy as np, fastem
    from tests.test_approximate import MANY, crowd
    fits = [fastem.GaussianMixture(MANY, covariance_type="diag", random_state=0, n_jobs=n).fit(crowd()) for n in (1, 3)]
    assert fits[0].lower_bounds_ == fits[1].lower_bounds_ and np.array_equal(fits[0].means_, fits[1].means_)
    """
    run_python(code, NUMBA_NUM_THREADS=3)


@pytest.mark.parametrize(
    ("offset", "tol", "precision"), [(0, 1e-4, "float32"), (1e9, 1e-4, "float64"), (0, 1e-7, "float64")]
)
def test_large_data_are_swept_in_float32_only_if_that_has_the_digits(offset, tol, precision, passes):
    X = blobs(100_000, 10, 8, gap=2.0)[0] + offset
    model = GaussianMixture(**start(X, 8), tol=tol, reg_covar=0).fit(X)
    assert passes[-2][0] == precision and passes[-1][0] == "float64" and model.means_.dtype == float
    assert tol >= approximate.TIGHTEST_IN_FLOAT32 or {name for name, _ in passes} == {"float64"}
    step = reference.em(X, model.weights_, reference.Gaussian(model.means_, model.covariances_), 1)
    assert 0 <= step[2][0] - model.lower_bound_ < 3 * tol


def test_each_restart_keeps_its_own_history():
    X = blobs(100_000, 10, 8, gap=2.0)[0]
    for seed in range(3):
        model = GaussianMixture(8, init_params="k-means++", n_init=3, tol=1e-4, shrinkage=0, random_state=seed).fit(X)
        assert len(model.lower_bounds_) == model.n_iter_ and model.lower_bounds_[-1] == model.lower_bound_
