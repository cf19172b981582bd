import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastem import GaussianMixture
from fastem.components.structure import CODES
from tests.helpers import IGNORE_CONVERGENCE, ORACLES, blobs, table

CELLS = [(name, code) for name, case in ORACLES["structures"].items() for code in case["models"]]


@pytest.mark.parametrize("accelerate", [False, True])
@pytest.mark.parametrize(("name", "code"), CELLS)
def test_each_structure_reaches_its_known_optimum(name, code, accelerate):
    X, want = table(name), ORACLES["structures"][name]["models"][code]
    first = dict(
        weights_init=want["start"]["weights"],
        means_init=want["start"]["means"],
        precisions_init=np.linalg.inv(want["start"]["covariances"]),
    )
    model = GaussianMixture(
        len(first["means_init"]), covariance_type=code, reg_covar=0, tol=1e-13, accelerate=accelerate, **first
    ).fit(X)
    assert_allclose(model.bic(X), -2 * want["loglik"] + want["n_parameters"] * np.log(len(X)), atol=1e-4, rtol=0)
    assert np.diff(model.lower_bounds_).min() > -1e-11


def assert_has_structure(covariances, code):
    spectra = np.linalg.eigvalsh(covariances)
    volumes = np.exp(np.log(spectra).mean(axis=1, keepdims=True))
    if code[0] == "E":
        assert_allclose(volumes / volumes[0], 1, rtol=1e-6)
    if code[1] != "V":
        assert_allclose(spectra / volumes / (1 if code[1] == "I" else spectra[0] / volumes[0]), 1, rtol=1e-6)
    if code[2] != "V":
        other = np.diag(np.arange(len(spectra[0]))) if code[2] == "I" else covariances[0]
        assert_allclose(covariances @ other, other @ covariances, atol=1e-7)


@pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize(
    "settings", [{}, {"reg_covar": 0.3, "max_iter": 4, "init_params": "random"}, {"missing": "marginalize"}], ids=str
)
def test_neither_the_floor_nor_acceleration_leaves_the_structure(code, settings):
    X = blobs(400, 4, 3, gap=2.0)[0]
    X[::7, 1] *= np.nan if "missing" in settings else 1
    model = GaussianMixture(3, covariance_type=code, random_state=0, **settings).fit(
        X, sample_weight=np.arange(400) % 3
    )
    assert model.covariances_.shape == model.precisions_.shape == (3, 4, 4)
    assert_allclose(model.covariances_ @ model.precisions_, [np.eye(4)] * 3, atol=1e-9)
    assert_has_structure(model.covariances_, code)
    assert_has_structure(model.partial_fit(X[:50]).covariances_, code)


def test_a_one_column_code_is_refused_for_more():
    with pytest.raises(ValueError, match="one column"):
        GaussianMixture(covariance_type="E").fit(table("faithful"))
