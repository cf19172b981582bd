"""Binary and rounded columns neither hide clusters nor invent them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from fastem import BayesianGaussianMixture, GaussianMixture, GaussianMixtureIC, StudentTMixture, fit_many
from tests.helpers import IGNORE_CONVERGENCE, KINDS, blobs, same_partition

X, TRUTH = blobs(1500, 2, 3)
RNG = np.random.default_rng(0)
STARTS, LENGTHS = RNG.integers(1000, size=1500) / 10, RNG.integers(1, 6, 1500) / 10
COLUMNS = {  # and their resolutions
    "binary": (RNG.integers(2, size=1500), 1),
    "rare flag": (RNG.random(1500) < 0.03, 1),
    "one flag": (np.arange(1500) == 7, 1),
    "counts": (RNG.poisson(0.4, 1500), 1),
    "ratings": (RNG.normal(3, 0.7, 1500).round(), 1),
    "tenths": (LENGTHS, 0.1),
    "differences": (STARTS + LENGTHS - STARTS, 0.1),
    "float32 differences": (np.float32(STARTS + LENGTHS) - np.float32(STARTS), 0.1),
    "timestamp differences": ((1e9 + STARTS + LENGTHS) - (1e9 + STARTS), 0.1),
    "jittered": (LENGTHS + 1e-13 * RNG.normal(size=1500), 0.1),
    "continuous": (RNG.normal(size=1500), 0),
}


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("estimator", [GaussianMixture, StudentTMixture, BayesianGaussianMixture])
def test_the_column_hides_no_cluster(name, estimator):
    column, resolution = COLUMNS[name]
    model = estimator(n_components=3, random_state=0)
    assert same_partition(model.fit_predict(np.c_[X, column]), TRUTH)
    assert_allclose(model.resolutions_, [0, 0, resolution], rtol=1e-3)


@pytest.mark.parametrize("name", ["binary", "rare flag", "ratings"])
def test_the_column_invents_no_cluster(name):
    data = np.c_[X, COLUMNS[name][0]]
    criteria = [GaussianMixture(k, random_state=0).fit(data).bic(data) for k in range(1, 7)]
    search = GaussianMixtureIC(range(1, 7), random_state=0).fit(data)
    assert 1 + np.argmin(criteria) == search.best_estimator_.n_components == 3


def test_a_search_of_rounded_data_finds_the_true_number():
    assert GaussianMixtureIC(random_state=0).fit(X.round()).best_estimator_.n_components == 3


def test_the_bounded_covariance_is_the_likeliest_that_is_allowed():
    flag = COLUMNS["rare flag"][0]
    data = np.c_[flag, 3 * flag + RNG.normal(size=1500)]
    scatter, bound = np.cov(data.T, bias=True), np.diag([0.25, 0])

    def covariance(root):
        return bound + np.reshape(root, (2, 2)) @ np.reshape(root, (2, 2)).T

    def cost(root):
        return np.linalg.slogdet(covariance(root))[1] + np.trace(np.linalg.solve(covariance(root), scatter))

    best = covariance(minimize(cost, [0.3, 0.1, 0.2, 1], tol=1e-12).x)
    assert_allclose(GaussianMixture(shrinkage=0).fit(data).covariances_[0], best, atol=1e-4)


@pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
@pytest.mark.parametrize("kind", KINDS)
def test_the_variational_bound_rises_on_rounded_data(kind):
    data = np.c_[(X / 8).round(), COLUMNS["rare flag"][0]]
    settings = dict(init_params="k-means++", accelerate=False, tol=0, max_iter=40, random_state=0)
    model = BayesianGaussianMixture(n_components=5, covariance_type=kind, **settings).fit(data)
    assert np.diff(model.lower_bounds_).min() > -1e-4


def test_point_masses_and_toy_examples_are_not_taken_for_rounding():
    toy = np.array([[0, 0], [0, 1], [0, 2], [7, 0], [7, 1], [7, 2]])
    corners = np.repeat([[0, 0], [0, 5], [5, 0], [5, 5]], 30, axis=0)
    for data, k in (toy, 2), (corners, 4), (corners[:, :1], 2):
        model = GaussianMixture(k, random_state=0).fit(data)
        assert not model.resolutions_.any()
        assert_allclose(np.unique(model.means_[:, 0].round(6)), np.unique(data[:, 0]))


def test_a_gap_between_clusters_is_no_resolution():
    column = np.r_[np.zeros(4000), np.random.default_rng(0).normal([30, 36], 1, (500, 2)).round(1).ravel()]
    model = GaussianMixture(3, random_state=0).fit(column[:, None])
    assert_allclose(np.sort(model.means_[:, 0]), [0, 30, 36], atol=0.15)


def test_each_data_set_of_a_batch_has_its_own_resolutions():
    models = fit_many(GaussianMixture(3, random_state=0), [X, X.round(), 5 * X[:1200].round(), X[:1100]])
    assert_allclose([model.resolutions_ for model in models], [[0, 0], [1, 1], [5, 5], [0, 0]])
