"""What is particular to factor analysers. `test_every_family` holds them to the common standards."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA, FactorAnalysis

import fastem
from fastem import FactorMixture, reference
from tests.helpers import IGNORE_CONVERGENCE, TEXTBOOK, same_partition


def low_rank(n=1500, d=20, k=1, q=3, gap=3.0, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.arange(n) % k
    loadings = rng.normal(size=(k, d, q))
    X = gap * rng.normal(size=(k, d))[labels] + rng.normal(size=(n, d)) * rng.uniform(0.3, 1, d)
    return X + np.einsum("ndq,nq->nd", loadings[labels], rng.normal(size=(n, q))), labels


def as_reference(model):
    return reference.Factors(model.means_, model.loadings_, model.noise_variances_, model.noise_type)


@pytest.mark.parametrize("q", [1, 3, 6])
def test_one_component_is_factor_analysis_or_probabilistic_pca(q):
    X = low_rank(q=q)[0]
    theirs = FactorAnalysis(q, tol=1e-8, svd_method="lapack").fit(X)
    ours = FactorMixture(1, q, shrinkage=0).fit(X)
    assert_allclose(ours.score(X), theirs.score(X), atol=1e-5)
    assert_allclose(abs(ours.transform(X)), abs(theirs.transform(X)), atol=0.02)
    spherical = FactorMixture(1, q, noise_type="spherical", shrinkage=0).fit(X)
    assert_allclose(spherical.score(X), PCA(q).fit(X).score(X), atol=1e-5)
    assert (ours.n_parameters_, spherical.n_parameters_) == (40 + 20 * q - q * (q - 1) // 2, ours.n_parameters_ - 19)


@pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
@pytest.mark.parametrize(("d", "q"), [(5, 1), (6, 2), (7, 3), (40, 4), (41, 9)])
@pytest.mark.parametrize("noise_type", ["diag", "spherical"])
@pytest.mark.parametrize("gap", [0.2, 3])
def test_steps_match_the_reference_for_every_block_size(d, q, noise_type, gap):
    X = low_rank(700, d, 5, q, gap)[0]
    model = FactorMixture(5, q, noise_type=noise_type, reg_covar=0, random_state=0)
    model.set_params(**TEXTBOOK, init_params="kmeans", max_iter=0).fit(X)
    weights, components, history = reference.em(X, model.weights_, as_reference(model), 3)
    model.set_params(warm_start=True, max_iter=3).fit(X + 1e-11)
    assert_allclose(model.lower_bounds_, history, rtol=1e-9)
    assert_allclose(model.weights_, weights, atol=1e-9)
    assert_allclose(as_reference(model).covariances, components.covariances, atol=1e-7)


def test_factors_are_those_of_the_best_component():
    X, truth = low_rank(900, 12, 3, 2)
    model = FactorMixture(3, 2, random_state=0).fit(X)
    labels = model.predict(X)
    slopes = np.linalg.solve(as_reference(model).covariances, model.loadings_)
    assert same_partition(labels, truth)
    assert_allclose(model.transform(X), np.einsum("nd,ndq->nq", X - model.means_[labels], slopes[labels]), atol=1e-9)
    assert_allclose(model.transform(da.from_array(X, 400)).compute(), model.transform(X))
    assert list(model.set_output(transform="pandas").transform(X)) == ["factormixture0", "factormixture1"]


def test_unseen_digits_score_above_a_diagonal_fit():
    X = load_digits().data + np.random.default_rng(0).random((1797, 64))
    ours, diagonal = FactorMixture(10, 6, random_state=0), fastem.GaussianMixture(10, covariance_type="diag")
    assert ours.fit(X[::2]).score(X[1::2]) > diagonal.set_params(random_state=0).fit(X[::2]).score(X[1::2]) + 5


def test_few_rows_and_awkward_columns_are_shrunk_to_a_sound_fit():
    X, truth = low_rank(120, 300, 3, 2)
    X = np.c_[X, X[:, 0], np.ones(120), X[:, 1] > 0]
    model = FactorMixture(3, 10, random_state=0).fit(X[:60])
    with pytest.warns(Warning):
        plain = FactorMixture(3, 19, shrinkage=0, max_iter=20, tol=0, random_state=0).fit(X[:60])
    assert model.shrinkage_ > 0 and same_partition(model.predict(X), truth)
    assert model.score(X[60:]) > plain.score(X[60:]) + 100 and np.diff(model.lower_bounds_).min() > -1e-7


@pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
def test_nothing_grows_with_the_square_of_the_columns():
    X = low_rank(90, 12_000, 2, 2)[0]  # one d x d matrix would be 1.1 GB
    model = FactorMixture(2, 2, max_iter=5, random_state=0)
    clone(model).fit(X[:, :100])
    tracemalloc.start()
    model.fit(X).partial_fit(X).adapt(X, covariances=True).transform(model.sample(5)[0])
    model.summary(), model.statistics(X), model.bic(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6


@pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
def test_many_components_are_truncated_and_end_where_dense_passes_do(monkeypatch):
    X = low_rank(12_000, 16, 300, 2)[0]
    model = FactorMixture(300, 2, init_params="kmeans", shrinkage=4, tol=1e-3, random_state=0)
    built = []
    build = fastem.sources.truncated.Truncated._built
    monkeypatch.setattr("fastem.sources.truncated.Truncated._built", lambda *a: built.append(build(*a)) or built[-1])
    truncated = clone(model).fit(X)
    assert any(built) and truncated.score(X) > model.set_params(accelerate=False).fit(X).score(X) - 0.02


def test_bad_settings_and_attributes_are_named():
    X = low_rank(100, 4)[0]
    model = FactorMixture(1, 2, warm_start=True, tol=1e-3).fit(X)
    for name, value in ("n_factors", 1), ("noise_type", "spherical"), ("noise_type", "full"), ("n_factors", 0):
        with pytest.raises(ValueError, match=name):
            clone(model).fit(X).set_params(**{name: value}).fit(X)
    with pytest.raises(ValueError, match="n_factors must be less"):
        FactorMixture(1, 4).fit(X)
    model.loadings_ = model.loadings_[:, :3]
    with pytest.raises(ValueError, match="loadings_"):
        model.predict(X)
