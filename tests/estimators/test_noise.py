import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from sklearn.base import clone

import fastem
from fastem import GaussianMixture, reference
from fastem.components.structure import CODES
from tests.helpers import (
    IGNORE_CONVERGENCE,
    KINDS,
    TEXTBOOK,
    assert_same_fit,
    blobs,
    same_partition,
    start,
    table,
    unit_covariances,
)


def cluttered(n=1500, d=3, k=3, share=0.2, reach=100, seed=0):
    X, truth = blobs(n, d, k, seed=seed)
    rng = np.random.default_rng(seed + 1)
    is_noise = rng.random(n) < share
    is_noise[:k] = False
    X[is_noise] = rng.uniform(-reach, reach, (is_noise.sum(), d))
    return X, np.where(is_noise, -1, truth)


def test_the_volume_and_the_maximum_are_mclusts():
    """The figures are from mclust 6.0.0."""
    X = table("faithful")
    density = 0.00758329485359813
    model = GaussianMixture(2, noise=True, shrinkage=0, random_state=0).fit(X)
    assert_allclose(np.exp(model.noise_log_density_), density)
    assert_allclose([model.log_likelihood_, model.score(X) * len(X)], -1125.7512, atol=0.01)
    assert model.n_parameters_ == 13 and (model.predict(X) == -1).sum() == 15
    assert clone(model).set_params(noise=density).fit(X).n_parameters_ == 12


@pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-9), ("float32", 2e-4)])
def test_steps_with_weights_and_labels_match_the_reference(kind, dtype, tolerance):
    X = blobs(900, 5, 2, gap=4.0)[0].astype(dtype)
    w = np.arange(900) % 3
    labels = np.where(np.arange(900) % 50 == 0, 1, -1)
    model = GaussianMixture(**start(X, 2, kind), **TEXTBOOK, noise=1e-3, reg_covar=0, max_iter=4)
    model.fit(X, sample_weight=w, labels=labels)

    x = X.astype(float)
    weights, components = np.array([0.45, 0.45, 0.1]), reference.Gaussian(x[:2], unit_covariances(kind, 2, 5), kind)
    for _ in range(4):
        joint = np.log(weights) + np.c_[components.log_density(x), np.full(900, np.log(1e-3))]
        joint[np.ix_(labels == 1, [0, 2])] = -np.inf
        r = softmax(joint, axis=1) * w[:, None]
        weights, components = r.sum(axis=0) / w.sum(), components.fit(x, r[:, :2])
    assert weights[2] > 0.01
    assert_allclose([*model.weights_, model.noise_weight_], weights, atol=tolerance)
    assert_allclose(model.covariances_, components.covariances, atol=tolerance)

    joint = np.log(weights) + np.c_[components.log_density(x), np.full(900, np.log(1e-3))]
    assert_allclose(model.predict_joint_log_proba(X), joint, rtol=10 * tolerance)
    assert_allclose(model.predict_proba(X), softmax(joint, axis=1), atol=10 * tolerance)
    assert_allclose(model.score_samples(X), logsumexp(joint, axis=1), rtol=10 * tolerance)
    assert (model.predict(X) == np.array([0, 1, -1])[model.predict_proba(X).argmax(axis=1)]).all()


@pytest.mark.parametrize("code", CODES)
def test_every_structure_sets_the_clutter_aside_and_its_objective_rises(code):
    X, truth = cluttered()
    model = GaussianMixture(3, covariance_type=code, noise=True, random_state=0).fit(X)
    clustered = (truth >= 0) & (model.predict(X) >= 0)
    assert ((model.predict(X) < 0) == (truth < 0)).mean() > 0.99
    assert same_partition(model.predict(X)[clustered], truth[clustered])
    model.set_params(init_params="random_from_data", shrinkage=200, accelerate=False).fit(X[:400])
    assert np.diff(model.lower_bounds_).min() > -1e-7


@pytest.mark.parametrize(
    ("n", "k", "share", "reach"), [(800, 1, 0.05, 1e4), (800, 5, 0.02, 1e4), (20_000, 6, 0.5, 200)]
)
def test_outliers_take_no_component(n, k, share, reach):
    X, truth = cluttered(n, 3, k, share, reach)
    model = GaussianMixture(k, noise=True, random_state=0).fit(X)
    assert_allclose(model.noise_weight_, (truth < 0).mean(), atol=0.005)
    assert_allclose(model.weights_, (truth >= 0).mean() / k, rtol=0.2)


def test_a_search_with_noise_finds_the_true_number():
    X, _ = cluttered(600)
    search = fastem.GaussianMixtureIC(range(1, 6), covariance_types=["EII", "EEE", "VVV"], noise=True, random_state=0)
    assert search.fit(X).best_estimator_.n_components == 3
    for criterion in "bic", "icl":
        assert_allclose(search.results_[criterion][search.best_index_], getattr(search, criterion)(X))


@pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
def test_blocks_batches_and_dask_equal_the_plain_fit():
    X, _ = cluttered()
    model = GaussianMixture(**start(X, 3), **TEXTBOOK, noise=True, shrinkage=0, reg_covar=1e-3, max_iter=5)
    whole = clone(model).fit(X)
    lazy = da.from_array(X, 400)
    batched = fastem.fit_many(model, [X[:1400] * 2, X] * 2)[1]
    for other in clone(model).fit_blocks(np.array_split(X, 4)), clone(model).fit(lazy), batched:
        assert_same_fit(other, whole)
        assert_allclose(other.noise_log_density_, whole.noise_log_density_)
    assert_allclose(whole.predict_proba(lazy).compute(), whole.predict_proba(X))


def test_streams_resamples_files_and_reports_keep_the_noise(tmp_path):
    X, truth = cluttered(6000)
    model = GaussianMixture(3, noise=True, random_state=0)
    for batch in np.array_split(X, 20):
        model.partial_fit(batch)
    assert_allclose(model.noise_weight_, 0.2, atol=0.02)
    errors = fastem.bootstrap(model.fit(X[:1000]), X[:1000], 100).standard_errors
    assert_allclose(errors["noise_weight"], np.sqrt(0.2 * 0.8 / 1000), rtol=0.3)
    assert_allclose(model.elbo(X, model.predict_proba(X)).elbo, 6000 * model.score(X))
    assert_allclose(model.statistics(X).counts.sum(), (truth >= 0).sum(), rtol=0.01)
    assert model.adapt(X[:50], weights=True).noise_weight_ == model.noise_weight_ and "Noise has" in model.summary()
    fastem.save(model, tmp_path / "model")
    assert (fastem.load(tmp_path / "model").predict_proba(X) == model.predict_proba(X)).all()
    assert model.set_params(noise=False).predict(X).min() == -1
    assert model.set_params(warm_start=True).fit(X).predict_proba(X).shape == (6000, 3)


@pytest.mark.parametrize("extra", ["constant", "copy"])
def test_a_flat_direction_does_not_hand_every_row_to_the_noise(extra):
    X, truth = cluttered(share=0.1)
    X = np.c_[X, np.ones(len(X)) if extra == "constant" else X[:, 0]]
    labels = GaussianMixture(3, covariance_type="diag", noise=True, random_state=0).fit_predict(X)
    assert ((labels < 0) == (truth < 0)).mean() > 0.99


def test_what_has_no_meaning_with_noise_is_refused_by_name():
    X, _ = cluttered(300)
    model = GaussianMixture(3, noise=True, missing="marginalize", random_state=0).fit(X)
    holed = np.r_[X, [[0, np.nan, 0]]]
    for call in model.sample, model.to_sklearn, lambda: model.marginal(0), lambda: model.fit(holed):
        with pytest.raises(ValueError, match="noise"):
            call()
    for setting in -1, 0, np.inf, "yes", 1e100:
        with pytest.raises(ValueError, match="noise"):
            GaussianMixture(2, noise=setting).fit(X)
