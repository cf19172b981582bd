import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from fastem import GaussianMixture, fit_many
from tests.helpers import (
    IGNORE_CONVERGENCE,
    KINDS,
    ORACLES,
    TEXTBOOK,
    assert_same_fit,
    blobs,
    matrices,
    same_partition,
    start,
    table,
)

pytestmark = pytest.mark.filterwarnings(IGNORE_CONVERGENCE)


def gappy(n, d, share):
    X = blobs(n, d, 2, gap=2.0)[0]
    return np.where(np.random.default_rng(1).random(X.shape) < share, np.nan, X)


def row_by_row(X, weights, means, covariances):
    """Log joints (n, k), completed rows (n, k, d) and conditional covariances (n, k, d, d), from the definitions."""
    (n, d), k = X.shape, len(weights)
    joint, filled, spread = np.tile(np.log(weights), (n, 1)), X[:, None].repeat(k, axis=1), np.zeros((n, k, d, d))
    for i, j in np.ndindex(n, k):
        o, m, C = ~np.isnan(X[i]), np.isnan(X[i]), covariances[j]
        slopes = C[m][:, o] @ np.linalg.inv(C[o][:, o])
        joint[i, j] += multivariate_normal.logpdf(X[i, o], means[j, o], C[o][:, o]) if o.any() else 0
        filled[i, j, m] = means[j, m] + slopes @ (X[i, o] - means[j, o])
        spread[i, j][np.ix_(m, m)] = C[m][:, m] - slopes @ C[o][:, m]
    return joint, filled, spread


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("n", "d", "share", "dtype"), [(60, 1, 0.2, "f8"), (500, 3, 0.3, "f8"), (90, 25, 0.4, "f8"), (500, 4, 0.02, "f4")]
)
def test_a_step_and_all_prediction_follow_the_definitions(kind, n, d, share, dtype):
    X, tolerance = gappy(n, d, share).astype(dtype), 1e-8 if dtype == "f8" else 1e-4
    model = GaussianMixture(**start(X, 2, kind), **TEXTBOOK, missing="marginalize", reg_covar=0.1, max_iter=2).fit(X)
    joint, filled, spread = row_by_row(
        X.astype(float), *(values.astype(float) for values in (model.weights_, model.means_, matrices(model)))
    )
    r = np.exp(joint - logsumexp(joint, axis=1, keepdims=True))
    assert_allclose(model.score_samples(X), logsumexp(joint, axis=1), rtol=tolerance, atol=tolerance)
    assert_allclose(model.predict_proba(X), r, atol=tolerance)
    assert_allclose(model.impute(X), np.einsum("nk,nkd->nd", r, filled), atol=tolerance)

    means = np.einsum("nk,nkd->kd", r, filled) / r.sum(axis=0)[:, None]
    scatters = np.einsum("nk,nkab->kab", r, spread + np.einsum("nka,nkb->nkab", filled - means, filled - means))
    full = scatters / r.sum(axis=0)[:, None, None] + 0.1 * np.eye(d)
    variances = np.einsum("kii->ki", full)
    want = {
        "full": full,
        "tied": np.average(full, 0, r.sum(axis=0)),
        "diag": variances,
        "spherical": variances.mean(axis=1),
    }
    model.set_params(max_iter=3).fit(X)
    assert_allclose(model.means_, means, atol=tolerance)
    assert_allclose(model.covariances_, want[kind], atol=tolerance)


@pytest.mark.parametrize("k", [1, 2])
def test_air_quality_reaches_the_maximum_that_newton_finds(k):
    X, want = table("airquality")[:, :4], ORACLES["airquality"][f"k{k}"]
    model = GaussianMixture(k, missing="marginalize", reg_covar=0, tol=1e-14)
    if first := want.get("start"):
        model.set_params(
            weights_init=first["weights"],
            means_init=first["means"],
            precisions_init=np.linalg.inv(first["covariances"]),
        )
    assert_allclose(model.fit(X).score(X) * len(X), want["loglik"], rtol=1e-11)
    assert_allclose(model.means_, want["means"], rtol=1e-5)
    assert_allclose(model.covariances_, want["covariances"], rtol=1e-4)


def test_an_empty_row_has_density_one_and_an_empty_column_is_refused():
    X = gappy(200, 3, 0.1)
    model, empty = GaussianMixture(2, missing="marginalize", random_state=0).fit(X), np.full((1, 3), np.nan)
    assert_allclose(model.score_samples(empty), 0, atol=1e-12)
    assert_allclose(model.predict_proba(empty)[0], model.weights_)
    X[:, 1] = np.nan
    with pytest.raises(ValueError, match=r"Columns \[1\]"):
        model.fit(X)
    with pytest.raises(ValueError, match="missing='marginalize'"):
        GaussianMixture().fit(X)


def test_gaps_work_in_blocks_and_batches():
    X = gappy(300, 3, 0.2)
    settings = dict(**start(X, 2), **TEXTBOOK, missing="marginalize", max_iter=4)
    whole = GaussianMixture(**settings).fit(X)
    assert_same_fit(GaussianMixture(**settings).fit_blocks([X[:100], X[100:]]), whole)
    assert_same_fit(fit_many(GaussianMixture(**settings), [X[::-1]] * 4)[1], whole)


def test_draws_follow_the_conditional_distribution():
    model = GaussianMixture(2, random_state=0).fit(blobs(500, 3, 2, gap=2.0)[0])
    draws, want = model.impute(np.tile([np.nan, 0.5, np.nan], (100_000, 1)), draw=True), model.regress([1], [[0.5]])
    assert_array_equal(draws[:, 1], 0.5)
    assert_allclose(draws[:, ::2].mean(axis=0), want.mean[0], atol=0.02)
    assert_allclose(np.cov(draws[:, ::2].T), want.covariance[0], atol=0.03)


@pytest.mark.parametrize("kind", ["diag", "spherical"])
def test_independent_columns_need_no_matrices(kind):
    """Two matrices of this size would pass the limit."""
    rng = np.random.default_rng(0)
    truth = np.arange(60) % 2
    X = rng.normal(size=(60, 6000)) + 3 * truth[:, None]
    is_missing = rng.random(X.shape) < 0.1
    holed = np.where(is_missing, np.nan, X)
    model = GaussianMixture(2, covariance_type=kind, missing="marginalize", random_state=0).fit(holed)
    own = model.predict(holed)
    assert same_partition(own, truth)
    assert_allclose(model.impute(holed), np.where(is_missing, model.means_[own], X))
    scales = np.sqrt(model.covariances_.reshape(2, -1))[own]
    assert_allclose(((model.impute(holed, draw=True) - model.means_[own]) / scales)[is_missing].std(), 1, atol=0.02)
