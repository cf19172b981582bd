"""One table holds every maximum-likelihood family to the same standards. A new family is one more row."""

from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.special import logsumexp
from sklearn.base import clone

import fastem
from examples.gamma_family import Gamma
from fastem import reference
from tests.helpers import IGNORE_CONVERGENCE, KINDS, TEXTBOOK, assert_same_fit, matrices, unit_covariances

pytestmark = pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
WEIGHTS = np.array([0.3, 0.7])
LOCATIONS = np.array([[0.0, 1, 2, 0], [3, -2, 4, 1]])
RATES = np.array([[1.0, 8, 3, 0.5], [6, 2, 9, 2]])
CHANCES = np.array([[0.1, 0.2, 0.9, 0.8] * 3, [0.8, 0.9, 0.3, 0.1] * 3])
SHARES = RATES / RATES.sum(axis=1, keepdims=True)


class ReferenceGamma(NamedTuple):
    means: Any

    def log_density(self, X):
        return np.transpose(
            [
                stats.gamma.logpdf(X, a, scale=1 / b).sum(axis=1)
                for a, b in zip(*Gamma().shape_and_rate(self.means), strict=True)
            ]
        )

    def fit(self, X, r):
        return ReferenceGamma(r.T @ np.c_[X, np.log(X)] / r.sum(axis=0)[:, None])


class Case(NamedTuple):
    estimator: Any  # from settings
    reference: Any  # from means
    means: Any
    draw: Any  # (mean, n, rng)
    log_density: Any  # (model, k, X), by SciPy


def elliptical(kind):
    unit = unit_covariances(kind, 2, 4)
    settings = dict(covariance_type=kind, reg_covar=0)
    yield (
        f"gaussian-{kind}",
        Case(
            partial(fastem.GaussianMixture, **settings),
            lambda means: reference.Gaussian(means, unit, kind),
            LOCATIONS,
            lambda mean, n, rng: rng.normal(mean, 1, (n, 4)),
            lambda model, k, X: stats.multivariate_normal(model.means_[k], matrices(model)[k]).logpdf(X),
        ),
    )
    yield (
        f"student-{kind}",
        Case(
            partial(fastem.StudentTMixture, **settings),
            lambda means: reference.StudentT(means, unit, np.full(2, 10.0), kind),
            LOCATIONS,
            lambda mean, n, rng: stats.multivariate_t(mean, df=5, seed=rng).rvs(n),
            lambda model, k, X: stats.multivariate_t(
                model.means_[k], matrices(model)[k], model.degrees_of_freedom_[k]
            ).logpdf(X),
        ),
    )


LOADINGS = np.full((2, 4, 1), 0.5)


def factors(noise_type):
    return Case(
        partial(fastem.FactorMixture, noise_type=noise_type, reg_covar=0),
        lambda means: reference.Factors(means, LOADINGS, np.ones((2, 4)), noise_type),
        LOCATIONS,
        lambda mean, n, rng: rng.normal(mean, 0.6, (n, 4)) + rng.normal(0, 0.8, (n, 1)),
        lambda model, k, X: stats.multivariate_normal(
            model.means_[k], model.loadings_[k] @ model.loadings_[k].T + np.diag(model.noise_variances_[k])
        ).logpdf(X),
    )


CASES = {name: case for kind in KINDS for name, case in elliptical(kind)} | {
    "factors": factors("diag"),
    "ppca": factors("spherical"),
    "poisson": Case(
        fastem.PoissonMixture,
        reference.Poisson,
        RATES,
        lambda mean, n, rng: rng.poisson(mean, (n, 4)),
        lambda model, k, X: stats.poisson.logpmf(X, model.means_[k]).sum(axis=1),
    ),
    "bernoulli": Case(
        fastem.BernoulliMixture,
        reference.Bernoulli,
        CHANCES,
        lambda mean, n, rng: rng.random((n, 12)) < mean,
        lambda model, k, X: stats.bernoulli.logpmf(X, model.means_[k]).sum(axis=1),
    ),
    "multinomial": Case(
        fastem.MultinomialMixture,
        reference.Multinomial,
        SHARES,
        lambda mean, n, rng: rng.multinomial(rng.integers(10, 30, n), mean),
        lambda model, k, X: stats.multinomial.logpmf(X, X.sum(axis=1), model.means_[k]),
    ),
    "gamma": Case(
        partial(fastem.Mixture, Gamma()),
        ReferenceGamma,
        np.c_[RATES, np.log(RATES) - 0.1],
        lambda mean, n, rng: Gamma().sample(mean, n, rng),
        lambda model, k, X: ReferenceGamma(model.means_).log_density(X)[:, k],
    ),
}
COUNTS = ["poisson", "bernoulli", "multinomial"]


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


def simulate(case, n=1500, seed=0):
    rng = np.random.default_rng(seed)
    return rng.permutation(
        np.concatenate(
            [case.draw(mean, round(n * w), rng) for w, mean in zip(WEIGHTS, case.means, strict=True)]
        ).astype(float)
    )


def blurred(case):
    return 0.7 * case.means + 0.3 * case.means[::-1]


def from_start(case, **settings):
    model = case.estimator(n_components=2, weights_init=[0.5, 0.5], means_init=blurred(case), **settings)
    if hasattr(model, "precisions_init"):
        model.set_params(precisions_init=unit_covariances(model.covariance_type, 2, 4))
    if hasattr(model, "n_factors"):  # its start is set by hand
        model.weights_, model.means_, model.loadings_ = np.full(2, 0.5), blurred(case), LOADINGS
        model.noise_variances_, model.warm_start = np.ones((2, 4)), True
    return model


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-9), ("float32", 1e-3)])
def test_steps_match_the_reference(case, dtype, tolerance):
    X, w = simulate(case).astype(dtype), np.random.default_rng(1).exponential(size=1500)
    model = from_start(case, **TEXTBOOK, shrinkage=0, max_iter=4).fit(X, sample_weight=w)
    weights, components, history = reference.em(X.astype(float), np.full(2, 0.5), case.reference(blurred(case)), 4, w)
    assert_allclose(model.lower_bounds_, history, rtol=tolerance)
    assert_allclose(model.weights_, weights, rtol=tolerance)
    for ours, theirs in ("means_", "means"), ("covariances_", "covariances"), ("degrees_of_freedom_", "dof"):
        if hasattr(model, ours):
            assert_allclose(getattr(model, ours), getattr(components, theirs), rtol=tolerance, atol=tolerance)


def test_densities_match_scipy(case):
    X = simulate(case)
    model = case.estimator(n_components=2, random_state=0).fit(X)
    joint = np.log(model.weights_) + np.transpose([case.log_density(model, k, X) for k in range(2)])
    assert_allclose(model.score_samples(X), logsumexp(joint, axis=1), rtol=1e-9)
    assert_allclose(model.predict_proba(X), np.exp(joint - logsumexp(joint, axis=1, keepdims=True)), atol=1e-9)
    assert_allclose(model.icl(X) - model.bic(X), -2 * np.log(model.predict_proba(X).max(axis=1)).sum(), rtol=1e-6)


@pytest.mark.parametrize("accelerate", [False, True])
def test_the_likelihood_rises(case, accelerate):
    model = case.estimator(
        n_components=3, init_params="random_from_data", tol=0, max_iter=40, accelerate=accelerate, random_state=0
    )
    history = model.fit(simulate(case)).lower_bounds_
    assert np.diff(history).min() > -1e-12 and history[-1] > history[0] + 0.01


def test_parameters_are_recovered_from_the_truth_and_from_samples(case):
    model = case.estimator(n_components=2, random_state=0).fit(simulate(case, 20_000))
    for fitted in model, clone(model).fit(model.sample(20_000)[0]):
        order = fitted.weights_.argsort()
        assert_allclose(fitted.weights_[order], WEIGHTS, atol=0.02)
        assert_allclose(fitted.means_[order], case.means, atol=0.02 * abs(case.means).max() + 0.01)
        assert_allclose(getattr(fitted, "degrees_of_freedom_", 5), 5, atol=0.8)


def test_the_bound_decomposes(case):
    X = simulate(case, 300)
    model, q = case.estimator(n_components=2, random_state=0).fit(X), np.random.default_rng(0).dirichlet([1, 1], 300)
    q[:5] = [1, 0]
    loose, tight = model.elbo(X, q), model.elbo(X)
    assert_allclose(loose.kl, stats.entropy(q, model.predict_proba(X), axis=1).sum())
    assert_allclose(loose.entropy, stats.entropy(q, axis=1).sum())
    for bound in loose, tight:
        assert_allclose([bound.log_likelihood, bound.elbo + bound.kl], 300 * model.score(X))
        assert_allclose(bound.elbo, bound.expected_log_joint + bound.entropy)
    assert 0 <= tight.kl < 1e-9 < loose.kl


def test_whole_weights_equal_repeated_rows(case):
    X, w = simulate(case, 400), np.random.default_rng(0).integers(0, 4, 400)
    weighted = from_start(case, **TEXTBOOK, max_iter=5).fit(X, sample_weight=w)
    repeated = from_start(case, **TEXTBOOK, max_iter=5).fit(X.repeat(w, axis=0))
    assert_same_fit(weighted, repeated)
    for method in "score", "bic", "aic", "icl":
        assert_allclose(getattr(weighted, method)(X, sample_weight=w), getattr(repeated, method)(X.repeat(w, axis=0)))


def test_blocks_and_batches_equal_the_plain_fit(case):
    X, model = simulate(case), from_start(case, **TEXTBOOK, max_iter=5)
    whole = deepcopy(model).fit(X)
    assert_same_fit(deepcopy(model).fit_blocks([X[:1], X[1:1], X[1:900], X[900:]]), whole)
    for batched in fastem.fit_many(model, [X, X[:1100], X[::-1], X, X[:1200]])[::2][:2]:
        assert_same_fit(batched, whole)
        assert_allclose(batched.lower_bounds_, whole.lower_bounds_)


def test_one_online_pass_comes_close_to_the_batch_optimum(case):
    X, online = simulate(case, 40_000), case.estimator(n_components=2, random_state=0)
    online.partial_fit(X[:60])
    first, best = online.score(X), clone(online).fit(X).score(X)
    for batch in np.array_split(X[60:], 100):
        online.partial_fit(batch)
    assert best - online.score(X) < min(0.003, (best - first) / 10) and online.n_samples_seen_ == 40_000


def test_known_labels_name_the_components(case):
    rng = np.random.default_rng(0)
    X = np.concatenate([case.draw(mean, 2500, rng) for mean in case.means]).astype(float)
    for first in 0, 1:
        labels = np.full(5000, -1)
        labels[:10], labels[-10:] = first, 1 - first
        predicted = case.estimator(n_components=2, random_state=0).fit_predict(X, labels=labels)
        assert (predicted[:2500] == first).mean() > 0.85


def test_the_bootstrap_gives_the_binomial_error_of_a_weight(case):
    X = simulate(case, 1000)
    errors = fastem.bootstrap(case.estimator(n_components=2, random_state=0).fit(X), X, 100).standard_errors
    assert_allclose(errors["weights"], np.sqrt(0.3 * 0.7 / 1000), rtol=0.35)


@pytest.mark.parametrize("name", COUNTS)
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_counts_equal_dense_ones(name, form):
    X, model = simulate(CASES[name], 5000), CASES[name].estimator(n_components=2, random_state=0)
    dense, thin = clone(model).fit(X), model.fit(form(X.astype(int)))
    assert_same_fit(thin, dense, 1e-7)
    assert_allclose(thin.score_samples(form(X)), dense.score_samples(X), rtol=1e-7)
    assert fastem.bootstrap(thin, form(X), 3).samples["means"].shape == (3, *dense.means_.shape)


def test_sparse_documents_are_never_densified():
    rng, topics = np.random.default_rng(0), np.arange(40_000) % 2
    words = (rng.zipf(1.3, (40_000, 20)) + 100_000 * topics[:, None]) % 200_000
    X = sparse.coo_array(
        (np.ones(words.size), (np.arange(40_000).repeat(20), words.ravel())), (40_000, 200_000)
    )  # 64 GB if dense
    agreement = (fastem.MultinomialMixture(2, random_state=0).fit_predict(X) == topics).mean()
    assert max(agreement, 1 - agreement) > 0.999


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("poisson", -1, "not negative"),
        ("poisson", 0.5, "whole"),
        ("multinomial", -2, "-2"),
        ("bernoulli", 2, "0 or 1"),
        ("gamma", -1, "support"),
    ],
)
def test_values_outside_the_support_are_refused(name, value, words):
    X = simulate(CASES[name], 100)
    model = CASES[name].estimator(n_components=2, random_state=0).fit(X)
    X[7, 1] = value
    for call in model.fit, model.predict, model.partial_fit:
        with pytest.raises(ValueError, match=words):
            call(X)


@pytest.mark.parametrize("name", COUNTS)
def test_an_event_never_seen_in_training_has_a_finite_score(name):
    X = simulate(CASES[name], 200)
    X[:, 0] = 0
    model = CASES[name].estimator(n_components=2, random_state=0).fit(X)
    assert -100 < model.score(np.ones((1, X.shape[1]))) < -20


def test_fixed_degrees_of_freedom_stay_and_are_not_counted():
    X = simulate(CASES["student-full"])
    fixed, free = (
        fastem.StudentTMixture(2, degrees_of_freedom=dof, random_state=0).fit(X) for dof in ([3, 1e9], "auto")
    )
    assert fixed.degrees_of_freedom_.tolist() == [3, 1e9] and fixed._n_parameters() == free._n_parameters() - 2 == 29
