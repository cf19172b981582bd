"""The loop, through `run_em`, its examples and the estimators."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import norm

from examples import abo_alleles, binary_factors, death_notices, fifteen_numbers, genetic_linkage, three_coins
from fastem import DecreaseWarning, GaussianMixture, run_em
from tests.helpers import ORACLES, blobs, table

CLASSIC = ORACLES["classic"]


@pytest.mark.parametrize("run", CLASSIC["three_coins"]["runs"])
def test_three_coins(run):
    result = three_coins.fit(tuple(run["start"]))
    assert_allclose([*result.params, result.history[-1]], [*run["estimate"], run["loglik"]])
    assert result.converged and all(type(value) is float for value in result.params)


def test_fifteen_numbers():
    want = CLASSIC["li_hang_gmm"]
    assert_allclose(fifteen_numbers.fit().params, [want["weights"], want["means"], want["variances"]], rtol=1e-6)


@pytest.mark.parametrize(("example", "name"), [(genetic_linkage, "genetic_linkage"), (abo_alleles, "abo")])
def test_plain_steps_are_the_textbooks(example, name):
    want, seen = CLASSIC[name]["iterates"][1:], []
    example.fit(
        accelerate=False, tol=0, callback=lambda step, objective, params: seen.append(params) or step == len(want)
    )
    assert_allclose(seen, want, rtol=1e-12)
    assert_allclose(example.fit().params, CLASSIC[name]["estimate"], atol=1e-7)


@pytest.mark.parametrize("run", CLASSIC["death_notices"]["runs"])
def test_the_death_notices_need_fewer_passes_than_squarem(run):
    result, (weight, low, high) = death_notices.fit(run["start"]), CLASSIC["death_notices"]["estimate"]
    assert_allclose(
        result.params, [weight, low, high] if run["start"][1] < 2 else [1 - weight, high, low], atol=1e-5, rtol=0
    )
    assert result.converged and result.n_passes <= run["squarem_evaluations"] + run["squarem_loglik_evaluations"]
    assert np.diff(result.history).min() > -1e-11


def test_mean_field_em_against_exact_enumeration():
    X, truth = binary_factors.simulate()
    result = binary_factors.fit(X, 3)
    priors, factors, variance = result.params
    states = np.array(list(itertools.product([0, 1], repeat=3)))
    joint = np.log(np.where(states, priors, 1 - priors)).sum(axis=1) + norm.logpdf(
        X[:, None], states @ factors, variance**0.5
    ).sum(axis=2)
    exact = logsumexp(joint, axis=1)
    assert 0 < exact.sum() - result.history[-1] < 0.5 and np.diff(result.history).min() > -1e-9
    assert abs(result.statistics - np.exp(joint - exact[:, None]) @ states).mean() < 1e-3
    assert abs(factors[:, None] - truth).max(axis=2).min(axis=0).max() < 0.2


def test_only_accepted_statistics_are_carried():
    accepted, calls = [[0]], itertools.count(1)

    def e_step(theta, carried):
        assert carried == accepted[-1]
        carried[0] = next(calls)
        return -(theta**2), carried

    def m_step(statistics, theta):
        accepted.append(list(statistics))
        return 0.9 * theta

    result = run_em(e_step, m_step, 1.0, carry=[0], tol=1e-12)
    assert len(accepted) - 1 < result.n_passes and abs(result.params) < 1e-5


@pytest.mark.parametrize("guard", ["nan", "valid"])
def test_bad_extrapolations_are_dropped_quietly(guard):
    def e_step(theta):
        assert theta > 0 or guard == "nan"
        return -(np.sqrt(theta) ** 2), None

    result = run_em(
        e_step, lambda _, theta: theta / 3, 1.0, valid=(lambda theta: theta > 0) if guard == "valid" else None
    )
    assert result.converged and 0 <= result.params < 1e-10


def test_faults_in_the_users_model_come_to_light():
    with pytest.warns(DecreaseWarning, match="lowered"):
        run_em(lambda theta: (-(theta**2), None), lambda _, theta: theta + 1, 0.0, max_iter=3)
    with pytest.raises(ValueError, match="nan at the start"):
        run_em(lambda theta: (np.nan, None), None, 0.0)
    with pytest.raises(ValueError, match="shapes"):
        run_em(lambda theta: (0, None), lambda _, theta: np.zeros(2), 0.0)
    with pytest.raises(ZeroDivisionError):  # only an extrapolated point is negative
        run_em(lambda theta: (-theta / (theta > 0), None), lambda _, theta: theta / 5, 1.0)


def test_the_default_does_not_stop_on_a_slow_climb():
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(0, 1, 17_000), rng.normal(2.0, 1, 3000)][:, None]
    for settings in {}, {"init_params": "kmeans"}, {"init_params": "random"}, {"accelerate": False, "max_iter": 10_000}:
        best = GaussianMixture(2, tol=1e-13, random_state=0, **settings).fit(X).score(X)  # of this start's optimum
        assert best - GaussianMixture(2, random_state=0, **settings).fit(X).score(X) < 1e-5


def test_acceleration_needs_a_quarter_of_the_passes():
    ratios = []
    for X, k in (blobs(5000, 1, 2, gap=1.5)[0], 2), (blobs(5000, 3, 4, gap=1.0)[0], 4), (table("faithful"), 3):
        settings = dict(n_components=k, init_params="kmeans", random_state=0, tol=1e-10, max_iter=20_000, reg_covar=0)
        plain, fast = (
            np.array(GaussianMixture(accelerate=flag, **settings).fit(X).lower_bounds_) for flag in (False, True)
        )
        assert fast[-1] > plain[-1] - 1e-5 and np.diff(fast).min() > -1e-12
        ratios.append(np.argmax(plain > plain[-1] - 1e-5) / np.argmax(fast > plain[-1] - 1e-5))
    assert np.exp(np.mean(np.log(ratios))) > 4


@pytest.mark.parametrize("start", [{"a": 0.0, "b": np.zeros(2)}, [0.0, np.zeros(2)], {"a": 0.0, "b": [np.zeros(2)]}])
def test_parameters_may_be_dicts_and_lists(start):
    keys = ("a", "b") if isinstance(start, dict) else (0, 1)

    def e_step(params):
        assert type(params) is type(start) and type(params[keys[1]]) is type(start[keys[1]])
        return -((params[keys[0]] - 1) ** 2) - np.sum((np.array(params[keys[1]]) - 2) ** 2), None

    def m_step(_, params):
        a, b = (params[keys[0]] + 1) / 2, (np.array(params[keys[1]]) + 2) / 2
        return {"b": b, "a": a} if isinstance(start, dict) else [a, b]

    found = run_em(e_step, m_step, start).params
    assert_allclose([found[keys[0]], *np.ravel(found[keys[1]])], [1, 2, 2], atol=1e-4)
    with pytest.raises(ValueError, match="as start has"):
        run_em(e_step, lambda *_: {"a": 0.0}, start)
