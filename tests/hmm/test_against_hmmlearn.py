"""A program for hmmlearn gives the same answers."""

import inspect

import numpy as np
import pytest
from hmmlearn import base as their_base
from hmmlearn import hmm as theirs
from numpy.testing import assert_allclose, assert_array_equal

from fastem import hmm
from tests.hmm.models import CASES, assert_same_parameters, covariances, draw, random_model

LENGTHS = [1, 2, 497, 300]


def both(case, **settings):
    """Some rows, and two models that start from one wrong guess."""
    X = draw(random_model(case), LENGTHS)[0]
    settings = dict(seed=1, gap=1.0, n_iter=4, tol=-np.inf) | settings
    return X, random_model(case, **settings, accelerate=False), random_model(case, **settings, module=theirs)


def assert_same_fit(X, model, peer):
    model.fit(X, LENGTHS)
    peer.fit(X, LENGTHS)
    assert_allclose(model.monitor_.history, peer.monitor_.history, rtol=1e-10)
    assert (model.monitor_.iter, model.monitor_.converged) == (peer.monitor_.iter, peer.monitor_.converged)
    if isinstance(model, hmm.GaussianHMM) and model.covariance_type == "spherical":
        peer.covars_ = peer._covars_[:, 0]  # it would show a matrix for each state and column
    assert_same_parameters(model, peer)


@pytest.mark.parametrize("name", theirs.__all__)
def test_the_parameters_come_in_the_same_order(name):
    ours, expected = (inspect.signature(getattr(module, name)).parameters.values() for module in (hmm, theirs))
    assert [(each.name, each.kind) for each in ours][: len(expected)] == [(each.name, each.kind) for each in expected]


@pytest.mark.parametrize("case", CASES)
def test_a_model_that_is_set_by_hand_predicts_the_same(case):
    X, model, peer = both(case)
    for method in "score", "predict_proba", "predict":
        assert_allclose(getattr(model, method)(X, LENGTHS), getattr(peer, method)(X, LENGTHS), rtol=1e-10, atol=1e-10)
    for algorithm in "viterbi", "map":
        for ours, expected in zip(*(each.decode(X, LENGTHS, algorithm) for each in (model, peer)), strict=True):
            assert_allclose(ours, expected, rtol=1e-10)
    assert_allclose(model.get_stationary_distribution(), peer.get_stationary_distribution())
    uncounted = 2 * case.startswith("GMM")  # hmmlearn counts the weights of only one of the three states
    assert_allclose(model.aic(X, LENGTHS), peer.aic(X, LENGTHS) + 2 * uncounted)
    assert_allclose(model.bic(X, LENGTHS), peer.bic(X, LENGTHS) + np.log(len(X)) * uncounted)


@pytest.mark.parametrize("case", CASES)
def test_plain_steps_are_the_same(case):
    assert_same_fit(*both(case))


def priors(case):
    rng = np.random.default_rng(0)
    name, _, kind = case.partition("-")
    found = {"startprob_prior": [1.5, 0.9, 3], "transmat_prior": 1 + 5 * np.eye(3)}
    if name == "GaussianHMM":
        scatter = covariances("diag" if kind == "spherical" else kind, (3,), 4, rng)
        found |= dict(means_prior=rng.normal(size=(3, 4)), means_weight=2.0, covars_prior=scatter, covars_weight=7)
    elif name == "GMMHMM":
        found |= dict(means_prior=rng.normal(size=4), means_weight=[1.0, 2.0], weights_prior=[2.0, 3.0])
        found |= dict(covars_prior=covariances(kind, (3, 2), 4, rng), covars_weight=3.0)
    elif name == "PoissonHMM":
        found |= dict(lambdas_prior=40.0, lambdas_weight=9.0)
    elif name == "CategoricalHMM":
        found |= dict(emissionprob_prior=np.array([0.5, 1, 2, 4]))
    return found | {"startprob_prior": np.array(found["startprob_prior"])}


@pytest.mark.parametrize("case", CASES)
def test_priors_mean_the_same_and_need_no_other_setting(case):
    X, model, peer = both(case, **priors(case))
    assert_same_fit(X, model.set_params(accelerate=True), peer)


@pytest.mark.parametrize(
    ("case", "params"),
    [
        *(("GaussianHMM-full", params) for params in ("", "s", "t", "m", "mc")),
        *(("GMMHMM-diag", params) for params in ("w", "c", "tm")),
        *(("PoissonHMM", "st"), ("CategoricalHMM", "e"), ("MultinomialHMM", "t")),
    ],
)
def test_params_holds_the_rest(case, params):
    assert_same_fit(*both(case, params=params))


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
@pytest.mark.parametrize("settings", [{}, {"min_covar": 0.5}])
def test_covariances_start_the_same_beside_given_means(kind, settings):
    assert_same_fit(*both(f"GaussianHMM-{kind}", init_params="c", **settings))


@pytest.mark.parametrize("tol", [1e-2, 3.0])
def test_a_tolerance_stops_at_the_same_step(tol):
    X, model, peer = both("GaussianHMM-diag", n_iter=200, tol=tol)
    assert_same_fit(X, model, peer)
    assert model.converged_ and 2 < model.n_iter_ < 200
    assert_allclose(model.log_likelihood_, peer.score(X, LENGTHS))


@pytest.mark.parametrize("base", [hmm.ConvergenceMonitor, their_base.ConvergenceMonitor])
def test_a_monitor_of_ones_own_decides_when_to_stop(base):
    class Threshold(base):
        @property
        def converged(self):
            return self.history[-1] > self.tol

    X, model, peer = both("GaussianHMM-diag", n_iter=50)
    peer.fit(X, LENGTHS)
    history = np.array(peer.monitor_.history)
    model.monitor_ = Threshold(history[2:4].mean(), 50, False)
    assert_array_equal(model.fit(X, LENGTHS).monitor_.iter, 4)
