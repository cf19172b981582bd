"""Pseudo-rows: what they do to a fit, and how many `"auto"` takes."""

import copy

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.naive_bayes import BernoulliNB

import fastem
from examples.gamma_family import Gamma
from fastem import GaussianMixture
from fastem.components.structure import CODES
from tests.helpers import IGNORE_CONVERGENCE, KINDS, assert_same_fit, blobs, same_partition, start, table

WIDE, CLASSES = blobs(1120, 20, 3)
FEW, UNSEEN = WIDE[:120], WIDE[120:]


def divergence(target, covariance):
    ratio = np.linalg.solve(covariance, target)
    return (np.trace(ratio) - len(ratio) - np.linalg.slogdet(ratio)[1]) / 2


def test_a_covariance_is_the_mean_of_its_rows_and_its_pseudo_rows():
    X, labels = blobs(90, 4, 3)
    X = X * np.array([1, 3, 0.01])[labels, None]
    model = GaussianMixture(3, shrinkage=12, reg_covar=0).fit(X, labels=labels)
    own = np.array([np.cov(X[labels == k].T, bias=True) for k in range(3)])
    pooled = (90 * own.mean(axis=0) + 4 * np.diag(own.mean(axis=0).diagonal())) / 94
    volumes = np.trace(np.linalg.solve(pooled, own), axis1=1, axis2=2) / 4 * 30 / 29
    targets = volumes[:, None, None] * pooled
    assert_allclose(model.covariances_, (30 * own + 12 * targets) / 42)
    assert_allclose(model.means_, [X[labels == k].mean(axis=0) for k in range(3)])
    assert_allclose(model.weights_, 1 / 3)

    penalty = 12 * sum(map(divergence, targets, model.covariances_)) / 90
    densities = [stats.multivariate_normal(model.means_[k], model.covariances_[k]).logpdf(X) for k in range(3)]
    assert_allclose(model.lower_bound_, np.choose(labels, densities).mean() - np.log(3) - penalty)
    assert_allclose([model.shrinkage_, model.log_prior_], [12, -penalty])


def test_a_rate_is_the_mean_of_its_rows_and_its_pseudo_rows():
    X, labels = np.random.default_rng(0).poisson([[0, 5]] * 10 + [[4, 1]] * 30), np.repeat([0, 1], [10, 30])
    model = fastem.PoissonMixture(2, shrinkage=3).fit(X, labels=labels)
    rates = np.array([(X[labels == k].sum(axis=0) + 3 * X.mean(axis=0)) / (np.sum(labels == k) + 3) for k in (0, 1)])
    assert_allclose(model.means_, rates)
    assert_allclose(model.log_prior_, -3 * (X.mean(axis=0) * (np.log(X.mean(axis=0) / rates) - 1) + rates).sum() / 40)


def assert_rises(model, X, **options):
    history = model.fit(X, **options).lower_bounds_
    assert np.diff(history).min() > -1e-7 and history[-1] > history[0] + 1e-3
    assert model.log_prior_ <= 1e-12
    assert model.lower_bound_ <= model.score(X, sample_weight=options.get("sample_weight")) + 1e-7


@pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize("data", ["plain", "weighted", "missing", "labelled", "rounded"])
@pytest.mark.parametrize("accelerate", [False, True])
def test_the_objective_never_falls_in_any_structure(code, data, accelerate):
    (X, truth), rng, options = blobs(150, 3, 3, gap=3.0), np.random.default_rng(0), {}
    if data == "weighted":
        options["sample_weight"] = rng.exponential(size=150)
    if data == "missing":
        X[rng.random(X.shape) < 0.1] = np.nan
    if data == "labelled":
        options["labels"] = np.where(np.arange(150) < 15, truth, -1)
    if data == "rounded":
        X = np.c_[(X / 2).round(), rng.random(150) < 0.2]
    model = GaussianMixture(3, covariance_type=code, shrinkage=7, missing="marginalize", random_state=0)
    assert_rises(model.set_params(init_params="k-means++", tol=0, max_iter=25, accelerate=accelerate), X, **options)
    assert model.shrinkage_ == 7


@pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
@pytest.mark.parametrize(
    "model",
    [
        *(fastem.StudentTMixture(3, covariance_type=kind) for kind in KINDS),
        *(kind(3) for kind in (fastem.PoissonMixture, fastem.BernoulliMixture, fastem.MultinomialMixture)),
        fastem.Mixture(Gamma(), 3),
    ],
    ids=lambda model: type(model).__name__ + getattr(model, "covariance_type", ""),
)
def test_the_objective_never_falls_in_any_family(model):
    X = np.ceil(abs(blobs(200, 6, 3, gap=4.0)[0]) * 3)
    X = np.median(X, axis=0) < X if isinstance(model, fastem.BernoulliMixture) else X
    assert_rises(clone(model).set_params(shrinkage=7, init_params="random", tol=0, max_iter=30, random_state=0), X)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("flat", ["point mass", "constant with gaps"])
def test_the_objective_never_falls_where_a_variance_is_only_the_ridge(flat, seed):
    X = blobs(2000, 2, 3, gap=3.0, seed=seed)[0]
    if flat == "point mass":
        X[::2] = 30
    else:
        X[:, 0] = np.where(np.arange(2000) % 5, 3, np.nan)
    model = GaussianMixture(4, init_params="random", missing="marginalize", tol=1e-5, random_state=seed).fit(X)
    assert np.diff(model.lower_bounds_).min() > -1e-6
    assert_allclose(model.log_likelihood_, 2000 * model.score(X))


@pytest.mark.parametrize("estimator", [GaussianMixture, fastem.StudentTMixture])
@pytest.mark.parametrize("method", ["race", "kmeans"])
def test_few_rows_are_shrunk_and_predict_new_ones_far_better(estimator, method):
    shrunk, plain = (estimator(3, init_params=method, shrinkage=s, random_state=0).fit(FEW) for s in ("auto", 0))
    assert shrunk.shrinkage_ > 0 == plain.shrinkage_
    assert shrunk.score(UNSEEN) > plain.score(UNSEEN) + 3 and shrunk.score(FEW) < plain.score(FEW)
    assert same_partition(shrunk.predict(WIDE), CLASSES)
    assert (
        f"Shrinkage: {shrunk.shrinkage_:g}" in shrunk.summary()
        and f"BIC {shrunk.bic(FEW):.1f}"[:-1] in shrunk.summary()
    )


def test_textbook_fits_and_plentiful_data_stay_maximum_likelihood():
    X = table("faithful")
    assert_allclose(272 * GaussianMixture(2, random_state=0).fit(X).score(X), -1130.264, atol=0.005)
    assert_allclose(GaussianMixture().fit(X).covariances_[0], np.cov(X.T, bias=True), rtol=1e-5)
    alike = np.random.default_rng(0).normal(size=(200_000, 4)) + 9 * (np.arange(200_000) % 3)[:, None]
    assert not GaussianMixture(3, random_state=0).fit(alike).pseudo_rows_.any()


def test_a_small_gain_is_taken_only_where_clusters_overlap():
    rng = np.random.default_rng(0)
    noise, truth = rng.normal(size=(20, 300, 2)), np.arange(300)[:, None] % 2
    shrunk = [
        sum(model.shrinkage_ > 0 for model in fastem.fit_many(GaussianMixture(2, random_state=0), noise + gap * truth))
        for gap in (2, 12)
    ]
    assert shrunk[0] >= 3 and shrunk[1] == 0


def test_a_number_for_reg_covar_turns_the_default_off():
    assert not GaussianMixture(3, reg_covar=1e-6, random_state=0).fit(FEW[:45]).pseudo_rows_.any()


@pytest.mark.parametrize("method", ["race", "kmeans"])
def test_shrinkage_alone_makes_singular_data_fit(method):
    model = GaussianMixture(3, reg_covar=0, shrinkage=20, init_params=method, random_state=0).fit(FEW[:45])
    assert same_partition(model.predict(WIDE), CLASSES)


def test_every_source_gives_the_same_shrunken_fit():
    counts = np.random.default_rng(0).choice([0, 1, 1, 1, 1, 1, 1, 2], 120)
    model, repeated = GaussianMixture(**start(FEW, 3)), FEW.repeat(counts, axis=0)
    model.set_params(means_init=[FEW[CLASSES[:120] == k].mean(axis=0) for k in range(3)])
    want = clone(model).fit(repeated)
    assert want.shrinkage_ > 0
    for fit in (
        clone(model).fit(FEW, sample_weight=counts),
        clone(model).fit_blocks([repeated[:50], repeated[50:]]),
        clone(model).fit(da.from_array(repeated, (40, 20))),
        fastem.fit_many(model, [FEW, repeated, 2 * FEW[:100], FEW])[1],
    ):
        assert_same_fit(fit, want, 1e-7)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_weights_that_are_not_counts_do_not_change_how_many_rows_there_are(scale):
    weights = np.random.default_rng(0).uniform(0.5, 1.5, 120)
    fits = [GaussianMixture(3, random_state=0).fit(FEW, sample_weight=weights * s) for s in (1, scale)]
    assert fits[0].shrinkage_ > 0
    assert_same_fit(*fits, 1e-7)


def test_a_warm_start_keeps_the_prior_only_for_the_same_problem():
    first = GaussianMixture(3, warm_start=True, random_state=0).fit(FEW)
    again = copy.deepcopy(first).fit(FEW)
    assert_allclose(again.shrinkage_targets_, first.shrinkage_targets_, rtol=0)
    assert again.n_iter_ == 1 and again.lower_bound_ >= first.lower_bound_ - 1e-12

    wider = first.means_[first.predict(FEW)] * -2 + 3 * FEW
    assert_allclose(copy.deepcopy(first).fit(wider).covariances_, 9 * first.covariances_, rtol=1e-3, atol=1e-3)
    assert copy.deepcopy(first).set_params(shrinkage=3).fit(FEW).shrinkage_ == 3
    assert not first.set_params(shrinkage=0).fit(FEW).pseudo_rows_.any()
    assert first.set_params(shrinkage="auto").fit(FEW).shrinkage_ > 0


@pytest.mark.parametrize("seed", range(6))
def test_outliers_get_the_worst_scores_even_with_components_to_spare(seed):
    rng, X = np.random.default_rng(seed), blobs(500, 4, 2, seed=seed)[0]
    X = np.r_[X, rng.uniform(40, 90, (3, 4)) * rng.choice([-1, 1], (3, 4))]
    model = GaussianMixture(5, random_state=0).fit(X)
    assert model.score_samples(X[500:]).max() < np.median(model.score_samples(X))
    assert "too few rows" in model.summary()


def test_smoothed_counts_classify_as_well_as_naive_bayes():
    rng, truth = np.random.default_rng(1), np.arange(2100) % 2
    X = rng.random((2100, 300)) < (rng.beta(0.5, 12, 300) * np.exp(0.6 * rng.normal(size=(2, 300))))[truth]
    accuracies = [
        np.mean(
            fastem.BernoulliMixture(2, shrinkage=s).fit(X[:100], labels=truth[:100]).predict(X[100:]) == truth[100:]
        )
        for s in ("auto", 0)
    ]
    assert accuracies[0] > BernoulliNB().fit(X[:100], truth[:100]).score(X[100:], truth[100:]) - 0.02 > accuracies[1]


@pytest.mark.filterwarnings("ignore:.*are empty")
@pytest.mark.parametrize("method", ["race", "kmeans", "random_from_data"])
@pytest.mark.parametrize("k", [3, 5])
def test_a_users_family_never_sees_one_tied_value(method, k):
    class Watched(Gamma):
        def natural(self, means):
            assert (np.log(means[:, 0]) - means[:, 1]).min() > 1e-12  # which is 0 for one value, and no less for any
            return super().natural(means)

    X = np.r_[np.random.default_rng(0).gamma(30, [0.07, 0.14], (100, 2)).ravel(), [4.0] * 60, [1.0] * 25][:, None]
    for seed, data in enumerate([X, X, X.astype("float32"), (1.1 * X).astype("float32")]):
        assert np.isfinite(fastem.Mixture(Watched(), k, init_params=method, random_state=seed).fit(data).score(data))


@pytest.mark.parametrize("method", ["race", "kmeans"])
def test_a_users_family_keeps_clusters_of_very_unlike_scales_apart(method):
    X = np.random.default_rng(0).gamma(20, [1e-4, 1e5], (300, 2))
    model = fastem.Mixture(Gamma(), 2, init_params=method, random_state=0).fit(X.reshape(-1, 1))
    assert_allclose(np.sort(model.means_[:, 0]), X.mean(axis=0), rtol=1e-3)
