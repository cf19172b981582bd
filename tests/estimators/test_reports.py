"""What a model says of its fit: the sample size, the criteria and the summary, in no more memory than they need."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastem
from fastem import GaussianMixture
from tests.helpers import assert_same_fit, blobs

X, TRUTH = blobs(600, 2, 3, gap=6.0)


@pytest.mark.parametrize("weight", [1 / 600, 2.5])
def test_equal_weights_that_are_not_counts_equal_none(weight):
    for model in GaussianMixture(3, random_state=0), fastem.BayesianGaussianMixture(n_components=6, random_state=0):
        plain = fastem.fit_many(model, [X])[0]
        assert_same_fit(model.fit(X, sample_weight=np.full(600, weight)), fastem.fit_many(model, [X])[0], 1e-3)
        assert_allclose([model.lower_bound_, model.sample_size_], [plain.lower_bound_, 600], rtol=1e-5)
    searches = [fastem.GaussianMixtureIC(range(1, 6), random_state=0).fit(X, sample_weight=w) for w in (None, weight)]
    assert_allclose(searches[0].bic(X), searches[1].bic(X, weight))
    assert_allclose(*(np.nanmin(search.results_["bic"]) for search in searches))


def test_unequal_weights_stand_for_the_effective_sample_size():
    weights, model = np.random.default_rng(0).dirichlet(np.ones(600)), GaussianMixture(3, random_state=0).fit(X)
    n = 1 / (weights**2).sum()
    want = -2 * n * np.average(model.score_samples(X), weights=weights) + 17 * np.log(n)
    assert_allclose(model.bic(X, weights), want)
    assert_allclose(model.bic([(X[:100], weights[:100]), (X[100:], weights[100:])]), want)


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {"labels": np.where(np.arange(600) % 2, -1, np.roll(TRUTH, 1))}),
        ({"tol": 0.1}, {}),
        ({"shrinkage": 500}, {}),
    ],
)
def test_the_summary_has_the_criteria_that_the_methods_give(settings, options):
    model = GaussianMixture(3, init_params="k-means++", random_state=0, **settings).fit(X, **options)
    assert f"BIC {model.bic(X):.2f}, AIC {model.aic(X):.2f}" in model.summary()
    assert "BIC" not in model.partial_fit(X[:50]).summary()


def test_the_summary_has_the_degrees_of_freedom():
    text = fastem.StudentTMixture(2, degrees_of_freedom=[3.25, 7], random_state=0).fit(X).summary()
    assert "degrees of freedom" in text and "3.2500" in text


def test_values_are_matched_to_columns_by_name():
    model = GaussianMixture(3, random_state=0).fit(pd.DataFrame(np.c_[X, TRUTH + X[:, 0] ** 2], columns=list("abc")))
    want = model.condition(["a", "b"], [4, 0]).means_
    for values in pd.Series({"b": 0, "a": 4}), {"b": 0, "a": 4}, pd.Series([4, 0]), pd.DataFrame({"a": [4], "b": [0]}):
        assert_allclose(model.condition([0, 1], values).means_, want)
    with pytest.raises(ValueError, match="named"):
        model.condition(["a", "b"], pd.Series({"a": 4, "c": 0}))


def peak_bytes(call):
    call()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize(("kind", "k", "d", "allowed"), [("diag", 3, 3000, 0.1), ("tied", 100, 400, 20)])
def test_wide_models_build_no_matrix_for_each_component(kind, k, d, allowed):
    rng = np.random.default_rng(0)
    covariances = np.ones((k, d)) if kind == "diag" else np.eye(d) + 0.5
    model = GaussianMixture.from_parameters(np.full(k, 1 / k), rng.normal(size=(k, d)), covariances, kind)
    for call in model.summary, lambda: model.marginal([0, 1]), lambda: model.condition(range(2, d), np.zeros(d - 2)):
        assert peak_bytes(call) < allowed * 8 * d * d


@pytest.mark.parametrize("kind", ["diag", "spherical", "tied"])
def test_those_shortcuts_equal_full_matrices(kind):
    data = blobs(300, 4, 3, gap=3.0)[0]
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(data)
    for ours, theirs in zip(
        *(each.regress([3, 0], data[:9, :2]) for each in (model, model.marginal(range(4)))), strict=True
    ):
        assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.parametrize("estimator", [fastem.PoissonMixture, fastem.BernoulliMixture, fastem.MultinomialMixture])
def test_hashed_columns_cost_only_their_place_in_the_result(estimator):
    rng, d = np.random.default_rng(0), 2**20
    dense = 1.0 * (rng.random((300, 40)) < rng.uniform(0.05, 0.9, (2, 40))[np.arange(300) % 2])
    places, stored = np.sort(rng.choice(d, 40, replace=False)), sparse.coo_array(dense)
    hashed = sparse.csr_array((stored.data, (stored.row, places[stored.col])), (300, d))
    model, want = (estimator(2, shrinkage=4, random_state=0) for _ in range(2))
    assert peak_bytes(lambda: model.fit(hashed)) < 5 * 8 * 2 * d
    assert_allclose(model.means_[:, places], want.fit(dense).means_, rtol=1e-6)
    assert_allclose(model.partial_fit(hashed[:3]).means_[:, places], want.partial_fit(dense[:3]).means_, rtol=1e-6)
