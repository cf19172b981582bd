"""The default fit is right on any scale of data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from fastem import BayesianGaussianMixture, GaussianMixture, StudentTMixture
from tests.helpers import KINDS, blobs, matrices, same_partition, start

X, LABELS = blobs()


def assert_recovers(model, data, columns=slice(None)):
    """The clusters are so far apart that the right fit is each one's own moments."""
    predicted = model.predict(data)[: len(LABELS)]
    assert same_partition(predicted, LABELS) and np.isfinite(model.score_samples(data)).all()
    parts = [data[: len(LABELS)][k == LABELS][:, columns].astype(float) for k in range(3)]
    variances = np.array([part.var(axis=0) for part in parts])
    variances = {"tied": variances.mean(axis=0), "spherical": variances.mean(axis=1, keepdims=True)}.get(
        model.covariance_type, variances
    )
    found = [predicted[k == LABELS][0] for k in range(3)]
    assert_allclose(np.einsum("kii->ki", matrices(model))[found][:, columns] / variances, 1, atol=1e-3)
    assert (
        abs(model.means_[found][:, columns] - [part.mean(axis=0) for part in parts]) < 1e-3 * np.sqrt(variances)
    ).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [
        *(("float64", scale, 0) for scale in (1e-100, 1e-6, 1e100)),
        *(("float32", scale, 0) for scale in (1, 1e-25, 1e-6, 1e6, 1e25)),
        ("float64", 1, 1e10),
        ("float32", 1, 1e3),
        ("float32", 1, 1e6),
        ("int32", 100, 10**8),
    ],
)
def test_offsets_and_scales(kind, dtype, scale, offset):
    data = (X * scale + offset).astype(dtype)
    assert_recovers(GaussianMixture(3, covariance_type=kind, random_state=0).fit(data), data)


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("change", ["mixed units", "constant", "zero", "collinear", "noise", "far apart"])
def test_awkward_columns(kind, dtype, change):
    data = {
        "mixed units": X * [1e-7, 1, 1e7],
        "constant": np.c_[X, np.full(600, 2024.1)],
        "zero": np.c_[X, np.zeros(600)] * 1e-9,
        "collinear": np.c_[X, X[:, 0] + X[:, 1]] * 1e4,
        "noise": np.c_[X, 1e6 * np.random.default_rng(0).normal(size=600)],
        "far apart": X + 1e5 * np.eye(3)[LABELS],
    }[change].astype(dtype)
    assert_recovers(GaussianMixture(3, covariance_type=kind, random_state=0).fit(data), data, slice(3))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("dtype", "value"), [("float64", 1e3), ("float64", 1e100), ("float32", 1e6), ("float32", 1e30)]
)
@pytest.mark.parametrize("repeats", [1, 600])
def test_an_outlier_or_a_point_mass_keeps_its_own_component(kind, dtype, value, repeats):
    data = np.r_[X, [[value, 0, 0]] * repeats].astype(dtype)
    model = GaussianMixture(4, covariance_type=kind, random_state=0).fit(data)
    assert same_partition(model.predict(data), np.r_[LABELS, [3] * repeats])
    if kind != "tied":
        assert_recovers(model, data)


def test_a_tight_cluster_beside_wide_ones_keeps_its_variance():
    data = X * np.array([1e-4, 1e3, 1e3])[LABELS, None]
    assert_recovers(GaussianMixture(3, random_state=0).fit(data), data)


@pytest.mark.parametrize("estimator", [GaussianMixture, StudentTMixture])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_more_columns_than_rows(estimator, dtype):
    truth = np.arange(20) % 2
    data = (np.random.default_rng(0).normal(size=(20, 50)) + 10 * truth[:, None]).astype(dtype)
    assert same_partition(estimator(n_components=2, random_state=0).fit_predict(data), truth)


@pytest.mark.parametrize("kind", KINDS)
def test_fewer_distinct_rows_than_components(kind):
    data = np.repeat([[1.0, 2], [5, 3], [2, 9]], 40, axis=0)
    with pytest.warns(ConvergenceWarning, match="distinct"):
        model = GaussianMixture(5, covariance_type=kind, random_state=0).fit(data)
    assert_allclose(np.sort(model.weights_), [0, 0, 1 / 3, 1 / 3, 1 / 3])
    assert_allclose(model.predict_proba(data).sum(axis=1), 1)
    with pytest.raises(ValueError, match="reg_covar"):
        model.set_params(reg_covar=0, init_params="kmeans").fit(data)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("dtype", "value"), [("float64", 1e30), ("float64", 1.7e308), ("float32", 3e38)])
def test_far_queries_get_finite_normalised_probabilities(kind, dtype, value):
    model, query = (
        GaussianMixture(3, covariance_type=kind, random_state=0).fit(X.astype(dtype)),
        np.array([[value, -value, 0]], dtype),
    )
    assert_allclose(model.predict_proba(query).sum(), 1)
    assert -np.inf < model.score(query) < -1e30


@pytest.mark.filterwarnings("ignore:EM did not converge")
@pytest.mark.parametrize("kind", KINDS)
def test_a_mean_that_moves_far_in_one_step_loses_no_digits(kind):
    data = X[LABELS == 0].astype("float32")
    model = GaussianMixture(**start(data + 5e3, 1, kind), reg_covar=0, max_iter=1).fit(data)
    assert_allclose(np.trace(matrices(model)[0]), data.astype(float).var(axis=0).sum(), rtol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_the_bayesian_mixture_survives_a_singular_default_prior(kind):
    data = np.c_[X, np.full(600, 5.0), X[:, 0] + X[:, 1]] * 1e-6
    model = BayesianGaussianMixture(n_components=3, covariance_type=kind, random_state=0)
    assert same_partition(model.fit_predict(data), LABELS)


def test_the_bayesian_mixture_survives_an_outlier_that_dominates_its_prior():
    data = np.r_[blobs(20_000)[0], [[1e12, 2e12, -1e12]]]
    labels = BayesianGaussianMixture(n_components=2, random_state=0).fit_predict(data)
    assert same_partition(labels, np.arange(20_001) == 20_000)


def test_values_too_large_to_square_are_refused():
    with pytest.raises(ValueError, match="too large"):
        GaussianMixture(3).fit(X * 1e160)
