import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastem import GaussianMixture, reference
from fastem.kernels import launch
from tests.helpers import (
    IGNORE_CONVERGENCE,
    KINDS,
    TEXTBOOK,
    assert_same_fit,
    blobs,
    run_python,
    start,
    unit_covariances,
)

pytestmark = pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
AWKWARD = [(2, 1, 1), (5, 2, 1), (11, 3, 2), (337, 1, 3), (1001, 7, 5), (700, 33, 4), (400, 45, 3), (3000, 2, 37)]
RANDOM = [tuple(map(int, shape)) for shape in np.random.default_rng(0).integers([50, 1, 1], [2000, 24, 9], (8, 3))]


def assert_matches_reference(X, k, kind, tolerance, weights=None, steps=2):
    settings = start(X, k, kind)
    model = GaussianMixture(**settings, **TEXTBOOK, reg_covar=0.1, max_iter=steps).fit(X, sample_weight=weights)
    first = reference.Gaussian(settings["means_init"], unit_covariances(kind, k, X.shape[1]), kind, 0.1)
    shares, components, history = reference.em(X.astype(float), settings["weights_init"], first, steps, weights)
    scores, probabilities = reference.e_step(X.astype(float), shares, components)
    for ours, theirs in [
        (model.lower_bounds_, history),
        (model.weights_, shares),
        (model.means_, components.means),
        (model.covariances_, components.covariances),
        (model.score_samples(X), scores),
        (model.predict_proba(X), probabilities),
    ]:
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-10), ("float32", 5e-4)])
@pytest.mark.parametrize("shape", AWKWARD + RANDOM, ids=str)
def test_every_kernel_matches_the_reference(shape, kind, dtype, tolerance):
    n, d, k = shape
    weights = np.random.default_rng(n).exponential(size=n) if n % 2 else None
    assert_matches_reference(blobs(n, d, k, gap=1.0)[0].astype(dtype), k, kind, tolerance, weights)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("ordered", [False, True])
def test_skipping_negligible_rows_changes_nothing(kind, ordered):
    X, labels = blobs(3000, 48, 12, gap=7.0)
    firsts = [np.argmax(labels == k) for k in range(12)]
    assert_matches_reference(np.r_[X[firsts], X[labels.argsort()] if ordered else X], 12, kind, 1e-10)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_results_repeat_bit_for_bit_on_any_number_of_threads(dtype):
    run_python(
        f"""
        import numpy as np, fastem
        from tests.helpers import blobs
        X = blobs(40_000, 5, 4, gap=2.0)[0].astype("{dtype}")
        fits = [fastem.GaussianMixture(4, random_state=0, n_jobs=n).fit(X) for n in (1, 2, 5)]
        for fit in fits:
            assert fit.lower_bounds_ == fits[0].lower_bounds_
            assert np.array_equal(fit.covariances_, fits[0].covariances_)
        """,
        NUMBA_NUM_THREADS=5,
    )


def test_partial_sums_added_in_waves_give_the_same_bits(monkeypatch):
    X = blobs(60_000, 4, 3, gap=2.0)[0]
    whole = GaussianMixture(**start(X, 3), max_iter=3).fit(X)
    monkeypatch.setattr(launch, "WAVE_BYTES", 1)
    assert_same_fit(GaussianMixture(**start(X, 3), max_iter=3).fit(X), whole, 0)


@pytest.mark.parametrize(("bits", "registers"), [(128, 16), (128, 32), (256, 16), (512, 32)])
def test_other_vector_widths_match_the_reference(bits, registers, tmp_path):
    """LLVM lowers any width to this CPU, so SSE's, NEON's, AVX2's and AVX-512's blocking can all be run here."""
    run_python(
        f"""
        import importlib.util, sys, warnings
        sys.modules["fastem"] = package = importlib.util.module_from_spec(spec := importlib.util.find_spec("fastem"))
        from fastem.kernels import jit  # before the rest of the package reads its constants
        jit.REGISTER_BITS, jit.REGISTER_COUNT = {bits}, {registers}
        spec.loader.exec_module(package)
        from fastem.kernels import lanes
        from tests.kernels.test_sweep import assert_matches_reference, blobs
        assert lanes.REGISTER_BITS == {bits}
        warnings.simplefilter("ignore")
        for d, gap in (2, 1.0), (27, 6.0):
            assert_matches_reference(blobs(501, d, 5, gap)[0], 5, "full", 1e-10)
        for d in range(1, 9):  # every remainder of a block of columns, in odd and even numbers of wide vectors
            for n in range(40, 105, 6):
                assert_matches_reference(blobs(n, d, 2, 1.0)[0], 2, "full", 1e-9)
        if ({bits}, {registers}) == (256, 16):  # AVX2's blocks are the ones that differ most
            from tests.estimators import test_factors, test_latent_classes, test_regression
            test_factors.test_steps_match_the_reference_for_every_block_size(41, 5, "diag", 0.2)
            test_latent_classes.test_weighted_steps_match_the_reference(11)
            test_regression.test_weighted_steps_match_the_reference("poisson")
        from tests.kernels.test_helpers import test_whitening_factors_invert_the_cholesky_factor as factorises
        factorises(67)
        assert_matches_reference(blobs(501, 43, 5, 1.0)[0].astype("float32"), 5, "diag", 5e-4)
        """,
        NUMBA_CACHE_DIR=tmp_path,
    )


@pytest.mark.parametrize(("dtype", "lowest", "tolerance"), [("float64", 700, 3e-13), ("float32", 80, 2e-5)])
def test_vector_exp_and_log_are_accurate_down_to_tiny_probabilities(dtype, lowest, tolerance):
    model = GaussianMixture.from_parameters([0.5, 0.5], [[-0.5], [0.5]], [1, 1], "spherical")
    model.means_ = model.means_.astype(dtype)
    for x in np.linspace(0, 8, 1001, dtype=dtype), np.array([lowest], dtype):
        exact = x.astype(float)
        slack = tolerance * max(1, x.max() ** 2 / 100)  # the log densities are themselves rounded
        assert_allclose(model.predict_proba(x[:, None])[:, 0], 1 / (1 + np.exp(exact)), rtol=slack)
        density = np.logaddexp(-((exact + 0.5) ** 2) / 2, -((exact - 0.5) ** 2) / 2) - np.log(2 * np.sqrt(2 * np.pi))
        assert_allclose(model.score_samples(x[:, None]), density, rtol=tolerance / 30)
