"""What tools built on a fit need: statistics, adaptation, forgetting, and quantiles."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import integrate, sparse, stats
from scipy.special import softmax
from sklearn.exceptions import NotFittedError

import fastem
from fastem import GaussianMixture
from tests.helpers import KINDS, blobs, matrices, table

X = blobs(600, 5, 3, gap=3.0)[0] + 10
NEW = X[:40] + 0.5


@pytest.mark.parametrize("kind", [*KINDS, "EII", "VEI", "EEE", "VEV"])
@pytest.mark.parametrize(("k", "n"), [(3, 0), (3, 1), (3, 40), (1, 40)])
def test_statistics_are_weighted_sums_in_the_covariances_shape(kind, k, n):
    model = GaussianMixture(k, covariance_type=kind, random_state=0).fit(X)
    x, w = NEW[:n], np.linspace(0.5, 2, n)
    r = model.predict_proba(NEW)[:n] * w[:, None]
    squares = np.einsum("nk,ni,nj->kij", r, x, x)
    shaped = {"tied": squares.sum(axis=0), "diag": r.T @ x**2, "spherical": (r.T @ x**2).sum(axis=1)}
    for ours, theirs in zip(model.statistics(x, w), (r.sum(axis=0), r.T @ x, shaped.get(kind, squares)), strict=True):
        assert_allclose(ours, theirs, atol=1e-9, strict=True)


def test_statistics_of_other_models_and_sources():
    counts = X.round()
    for model, rows in (
        (fastem.BayesianGaussianMixture(n_components=3, covariance_type="diag"), X),
        (fastem.FactorMixture(3, 2, tol=1e-3), X),
        (fastem.GaussianMixtureIC(3, covariance_types="diag"), X),
        (fastem.PoissonMixture(2), counts),
    ):
        r = model.set_params(random_state=0).fit(rows).predict_proba(rows)
        assert_allclose(softmax(model.predict_joint_log_proba(rows), axis=1), r, atol=1e-12)
        assert_allclose(model.predict_joint_log_proba(da.from_array(rows, 200)), model.predict_joint_log_proba(rows))
        for source in rows, np.array_split(rows, 3), da.from_array(rows, 200):
            found = model.statistics(source)
            assert_allclose(found.sums, r.T @ rows)
            assert found.squares is None if rows is counts else np.allclose(found.squares, r.T @ rows**2)
    assert_allclose(model.statistics(sparse.csr_array(counts)).sums, r.T @ counts)
    with pytest.raises(ValueError, match="StudentTMixture has no statistics"):
        fastem.StudentTMixture(degrees_of_freedom=4).fit(X).statistics(X)


@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("n", [1, 40])
def test_adaptation_follows_the_published_formulas(kind, n):
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    before = model.means_.copy()
    x, r = NEW[:n], model.predict_proba(NEW[:n])
    counts = r.sum(axis=0)
    alpha = counts / (counts + 10)
    means = (r.T @ x + 10 * model.means_) / (counts + 10)[:, None]
    weights = alpha * counts / n + (1 - alpha) * model.weights_
    old_squares = matrices(model) + np.einsum("ki,kj->kij", model.means_, model.means_)
    squares = (np.einsum("nk,ni,nj->kij", r, x, x) + 10 * old_squares) / (counts + 10)[:, None, None]
    covariances = (squares - np.einsum("ki,kj->kij", means, means)) * (np.eye(5) if kind == "diag" else 1)

    only_means, everything = model.adapt(x, 10), model.adapt(x, 10, weights=True, covariances=True)
    assert_allclose([only_means.means_, everything.means_], [means, means])
    assert_equal(
        (only_means.weights_, only_means.covariances_, model.means_), (model.weights_, model.covariances_, before)
    )
    assert_allclose(everything.weights_, weights / weights.sum())
    assert_allclose(matrices(everything), covariances, atol=1e-5)
    assert model.score(x) < only_means.score(x) < everything.score(x)


@pytest.mark.parametrize(
    "model",
    [
        *(GaussianMixture(3, covariance_type=kind) for kind in ("tied", "spherical", "VEV")),
        fastem.StudentTMixture(3, degrees_of_freedom=5),
        fastem.FactorMixture(3, 2, tol=1e-3),
        fastem.PoissonMixture(2),
        fastem.MultinomialMixture(2),
    ],
    ids=str,
)
def test_every_model_adapts_as_far_as_its_relevance_allows(model):
    new = (X[:200] * [1.3, 1, 1, 1, 0.8]).round()
    model.set_params(random_state=0).fit(X.round())
    options = {"weights": True, "covariances": hasattr(model, "reg_covar")}
    scores = [model.adapt(new, relevance, **options).score(new) for relevance in (1e12, 100, 1)]
    assert_allclose(scores[0], model.score(new))
    assert scores[0] + 0.01 < scores[1] < scores[2]


def test_a_model_made_by_hand_adapts_to_one_row():
    model = GaussianMixture.from_parameters([0.5, 0.5], [[0.0], [100]], [[1.0], [1]], "diag")
    assert_allclose(model.adapt([[1.7]]).means_, [[0.1], [100]])
    with pytest.raises(ValueError, match="relevance"):
        model.adapt([[1.7]], -1)


@pytest.mark.parametrize("batch", [50, 1000])
def test_a_rows_weight_halves_with_each_half_life(batch):
    rng = np.random.default_rng(0)
    centres = np.array([[0.0], [100]])
    model = GaussianMixture(2, random_state=0).fit(np.tile(centres, (50_000, 1)) + rng.normal(size=(100_000, 1)))
    for _ in range(4000 // batch):
        model.partial_fit(np.tile(centres + 4, (batch // 2, 1)) + rng.normal(size=(batch, 1)), half_life=2000)
    assert_allclose(np.sort(model.means_, axis=0), centres + 3, atol=0.06)
    assert model.n_samples_seen_ == 104_000 and model.sample_size_ < 4000


def test_a_young_stream_follows_a_drift():
    rng, model = np.random.default_rng(0), GaussianMixture(2, random_state=0)
    for step in range(200):
        model.partial_fit(rng.normal(size=(100, 2)) + 0.05 * step + [[0, 0], [0, 30]] * 50, half_life=200)
    assert_allclose(model.means_[:, 0], 9.85, atol=0.25)


@pytest.mark.parametrize(
    "model",
    [
        GaussianMixture(3),
        GaussianMixture(3, covariance_type="tied"),
        fastem.StudentTMixture(2, degrees_of_freedom=3),
        fastem.BayesianGaussianMixture(n_components=3),
    ],
    ids=str,
)
def test_cdf_integrates_the_density_and_ppf_inverts_it(model):
    model.set_params(random_state=0).fit(table("galaxies") / 1000)
    area = integrate.quad(lambda x: np.exp(model.score([[x]])), 9, 22, limit=200)[0]
    assert_allclose(model.cdf(22) - model.cdf(9), area, rtol=1e-7)
    q = np.array([[1e-30, 1e-6, 0.05], [0.5, 0.9, 1 - 1e-9]])
    assert_allclose(model.cdf(model.ppf(q)), q, rtol=1e-9, strict=True)
    assert model.ppf([0, 1]).tolist() == [-np.inf, np.inf] and model.cdf(np.zeros((4, 1))).shape == (4,)


def test_quantiles_of_counts_are_whole_and_tails_keep_their_digits():
    rng = np.random.default_rng(0)
    model = fastem.PoissonMixture(2, random_state=0).fit(rng.poisson(np.tile([2, 15], 200))[:, None])
    grid, q = np.arange(30.0), rng.random(200)
    steps = stats.poisson.cdf(grid[:, None], model.means_[:, 0]) @ model.weights_
    assert_allclose(model.cdf(grid + 0.5), steps)
    assert_equal((model.ppf(q), model.ppf(model.cdf(grid))), (np.searchsorted(steps, q), grid))
    one = GaussianMixture.from_parameters([1], [[0.0]], [[[1e-20]]])
    assert_allclose(one.ppf(1 - 2.0**-50), 1e-10 * stats.norm.isf(2.0**-50))


def test_bad_calls_are_named():
    wide, narrow = GaussianMixture().fit(X), GaussianMixture().fit(X[:, :1])
    for call, words in (
        (lambda: wide.cdf(0), "one column"),
        (lambda: narrow.ppf(1.5), "between 0 and 1"),
        (lambda: narrow.cdf(np.nan), "NaN"),
        (lambda: narrow.partial_fit(X[:, :1], half_life=0), "half_life"),
    ):
        with pytest.raises(ValueError, match=words):
            call()
    with pytest.raises(NotFittedError):
        _ = GaussianMixture().n_parameters_


def test_a_seed_for_sample_overrides_the_models():
    model = GaussianMixture(2, random_state=0).fit(X)
    assert_equal(model.sample(5, random_state=0), model.sample(5))
    assert (model.sample(5, random_state=1)[0] != model.sample(5)[0]).all()
