import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import mixture

from fastem import BayesianGaussianMixture, fit_many
from tests.helpers import IGNORE_CONVERGENCE, KINDS, TEXTBOOK, assert_same_fit, blobs, matrices, same_partition

pytestmark = pytest.mark.filterwarnings(IGNORE_CONVERGENCE)


def continued(source, **settings):
    model = BayesianGaussianMixture(**source.get_params() | settings | TEXTBOOK | {"warm_start": True})
    vars(model).update(copy.deepcopy({name: value for name, value in vars(source).items() if name.endswith("_")}))
    return model


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("prior", ["dirichlet_process", "dirichlet_distribution"])
@pytest.mark.parametrize(("d", "own_priors"), [(1, False), (3, False), (4, True)])
def test_steps_equal_scikit_learns(kind, prior, d, own_priors):
    X = blobs(400, d, 3, gap=2.0)[0]
    theirs = mixture.BayesianGaussianMixture(
        n_components=4, covariance_type=kind, weight_concentration_prior_type=prior, random_state=0
    )
    if own_priors:
        covariance = {"diag": np.arange(1.0, 5), "spherical": 2.0}.get(kind, np.eye(4) + 0.5)
        theirs.set_params(mean_prior=np.ones(4), mean_precision_prior=0.3, degrees_of_freedom_prior=7.5)
        theirs.set_params(weight_concentration_prior=2.0, covariance_prior=covariance)
    theirs.set_params(tol=0, max_iter=5, warm_start=True).fit(X)
    ours = continued(theirs).fit(X)
    for name, value in vars(theirs.fit(X)).items():
        if name.endswith("_"):
            assert name.startswith("lower_bound") or np.shape(getattr(ours, name)) == np.shape(value), name
            assert_allclose(np.ravel(getattr(ours, name)), np.ravel(value), rtol=1e-9, atol=1e-9, err_msg=name)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    assert_allclose(ours.to_sklearn().score(X), theirs.score(X))


@pytest.mark.parametrize("kind", KINDS)
def test_the_score_is_the_posterior_predictive_density(kind):
    """It must equal the Gaussian density, averaged over draws from the posterior."""
    X, rng, draws = blobs(8, 2, 1)[0], np.random.default_rng(0), 200_000
    model = BayesianGaussianMixture(covariance_type=kind).fit(X)
    dof, covariance = np.ravel(model.degrees_of_freedom_)[0], matrices(model)[0]
    if kind in ("full", "tied"):
        precisions = stats.wishart(dof, np.linalg.inv(dof * covariance), seed=rng).rvs(draws)
    else:
        shape, size = (dof / 2, 2) if kind == "diag" else (dof, 1)
        precisions = rng.gamma(shape, 1 / shape, (draws, size, 1)) * np.linalg.inv(covariance)
    precisions /= 1 + 1 / model.mean_precision_[0]  # the mean's own uncertainty
    for z in np.array([[0, 0], [1.5, -2]]):
        density = np.mean(np.exp(-0.5 * precisions @ z @ z) * np.sqrt(np.linalg.det(precisions))) / (2 * np.pi)
        assert_allclose(np.exp(model.score([model.means_[0] + z])), density, rtol=0.02)


@pytest.mark.parametrize("kind", KINDS)
def test_the_density_integrates_to_one(kind):
    model, grid = (
        BayesianGaussianMixture(n_components=3, covariance_type=kind, random_state=0).fit(blobs(20, 1, 2)[0]),
        np.linspace(-3e4, 3e4, 600_001),
    )
    assert_allclose(np.exp(model.score_samples(grid[:, None])).sum() * 0.1, 1, atol=1e-3)


def test_weights_blocks_and_batches_equal_repeated_rows():
    X, w = blobs(300, gap=2.0)[0], np.random.default_rng(0).integers(0, 4, 300)
    first = BayesianGaussianMixture(n_components=3, max_iter=3, random_state=0).fit(X.repeat(w, axis=0))
    want = continued(first).fit(X.repeat(w, axis=0))
    for model in (
        continued(first).fit(X, sample_weight=w),
        continued(first).fit_blocks([(X, w)]),
        fit_many(continued(first), [X] * 4, [w] * 4)[2],
    ):
        assert_same_fit(model, want)
        assert_allclose(model.lower_bound_, want.lower_bound_)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_spare_components_empty_themselves(dtype):
    X, truth = blobs(20_000, 1, 3)
    model = BayesianGaussianMixture(n_components=10, weight_concentration_prior=1e-3, random_state=0).fit(
        (1e-6 * X).astype(dtype)
    )
    assert model.converged_ and (model.weights_ > 0.01).sum() == 3
    assert same_partition(model.predict((1e-6 * X).astype(dtype)), truth)


@pytest.mark.parametrize("kind", KINDS)
def test_labels_name_the_components_and_leave_the_default_prior_alone(kind):
    X, truth = blobs(300, 3, 4)
    model = BayesianGaussianMixture(n_components=4, covariance_type=kind, random_state=0)
    assert (model.fit(X, labels=np.where(np.arange(300) < 40, truth, -1)).predict(X) == truth).all()
    assert_allclose(model.mean_prior_, X.mean(axis=0))
