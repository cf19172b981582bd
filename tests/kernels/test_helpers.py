"""The kernels beside the sweep: factorisation, k-means, and the account that rests the threads."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from fastem.kernels import threads
from fastem.kernels.cholesky import is_definite, whitening_factors
from fastem.kernels.gamma import digamma_and_trigamma, log_gamma
from fastem.kernels.kmeans import kmeans
from fastem.kernels.lanes import width
from fastem.kernels.memory import load, store


@pytest.mark.parametrize("d", [1, 5, 31, 32, 33, 64, 67, 130])
def test_whitening_factors_invert_the_cholesky_factor(d):
    roots = np.random.default_rng(d).normal(size=(2, 3, d, 2 * d)) * np.logspace(-6, 6, d)[:, None]
    covariances = roots @ roots.swapaxes(2, 3)
    factors = whitening_factors(covariances)
    assert not np.triu(factors, 1).any()
    assert_allclose(
        factors @ covariances @ factors.swapaxes(2, 3), np.broadcast_to(np.eye(d), factors.shape), atol=1e-10
    )
    covariances[0, 1, d // 2, d // 2] *= -1  # and one that fails leaves the others alone
    assert is_definite(covariances).tolist() == [[True, False, True], [True] * 3]


@pytest.mark.parametrize("n", [40, 256, 1500])
def test_k_means_ends_with_each_row_nearest_its_own_clusters_mean(n):
    rng = np.random.default_rng(n)
    x = rng.normal(size=(n, 3)) + 1e6 + 6 * rng.integers(3, size=(n, 1))
    weights = rng.integers(3, size=n).astype(float)
    (labels,), (seeds,), (inertia,) = kmeans(
        x[None], weights[None], np.array([[0, 3, 2, 500]]), rng.random((1, 3, 2)), 1
    )
    means = np.array([np.average(x[labels == k], axis=0, weights=weights[labels == k]) for k in range(3)])
    distances = ((x[:, None] - means) ** 2).sum(axis=2)
    assert (distances.argmin(axis=1) == labels).mean() > 0.998 and weights[seeds].all()
    assert_allclose(inertia, weights @ distances.min(axis=1) / 2, rtol=1e-3)


def test_the_pool_rests_only_after_stalls_have_cost_more_than_it_saved(monkeypatch):
    account = threads._Account()
    millisecond = 10**6

    def a_pass(wall, alone):
        monkeypatch.setattr(threads, "now", lambda: wall * millisecond)
        account.enter(0, [1, 3], [wall * millisecond, alone * millisecond * 3 // 4])
        return account.rests_until > 0

    assert not any(a_pass(wall, alone=2) for wall in [1] * 100 + [7] + [1] * 5 + [7])
    assert a_pass(11, alone=2) and account.rests_until == (11 + threads.REST * 4) * millisecond


def test_the_gamma_functions_match_scipy():
    x = np.geomspace(1e-4, 1e12, 256)[None]
    found = np.empty((3, 256))

    @numba.njit
    def compute(x, found):
        for t in range(0, x.shape[1], width(x, 1)):
            first, second = digamma_and_trigamma(load(x, 0, t, 1))
            store(found, 0, t, log_gamma(load(x, 0, t, 1)))
            store(found, 1, t, first)
            store(found, 2, t, second)

    compute(x, found)
    assert_allclose(found, np.r_[special.gammaln(x), special.digamma(x), special.polygamma(1, x)], 1e-11, 1e-11)
