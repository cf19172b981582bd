"""Default fits, judged by published maxima, by the true states, and by sequences that they have not seen."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from fastem import hmm
from fastem.starts.choose import METHODS
from tests.helpers import table
from tests.hmm.models import CASES, assert_same_parameters, draw, random_model

QUAKES = table("earthquakes")[:, 1:]


def unfitted(truth, **settings):
    return clone(truth).set_params(random_state=0, **settings)


def assert_as_good_as_the_truth(model, truth, lengths):
    """On new rows, a fit at the right maximum loses about half a nat for each parameter."""
    X, states = draw(truth, lengths, seed=1)
    assert model.score(X, lengths) > truth.score(X, lengths) - model.n_parameters_ - 10
    found, best = (adjusted_rand_score(states, each.predict(X, lengths)) for each in (model, truth))
    assert found > best - 0.1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("maximum", "rates"), [(-341.8787, [15.421, 26.018]), (-328.5275, [13.134, 19.713, 29.710])], ids=["2", "3"]
)
def test_the_earthquakes_reach_the_published_maxima(maximum, rates, seed):
    """Zucchini and MacDonald (2009)."""
    model = hmm.PoissonHMM(len(rates), random_state=seed).fit(QUAKES)
    assert_allclose([model.score(QUAKES), model.log_likelihood_], maximum, atol=0.01)
    assert_allclose(np.sort(model.lambdas_[:, 0]), rates, atol=0.05)


@pytest.mark.parametrize("case", CASES)
def test_a_default_fit_finds_the_truth_and_never_goes_downhill(case):
    truth = random_model(case, d=8 if case == "CategoricalHMM" else 4, gap=6 if case == "CategoricalHMM" else 3)
    lengths = [2000, 1, 999]
    model = unfitted(truth).fit(draw(truth, lengths)[0], lengths)
    assert_as_good_as_the_truth(model, truth, lengths)
    assert model.converged_ and model.monitor_.converged and model.monitor_.iter == model.n_iter_
    assert (np.diff(model.monitor_.history) > -1e-6).all()


def test_states_that_differ_only_in_spread_are_found_on_any_scale():
    truth = random_model("GaussianHMM-diag", 3, 1, gap=0)
    truth.transmat_ = 0.97 * np.eye(3) + 0.01
    truth.covars_ = [[1e-12], [9e-12], [81e-12]]
    assert_as_good_as_the_truth(unfitted(truth).fit(draw(truth, [4000])[0]), truth, [4000])


def test_a_rare_state_in_a_long_sequence_is_found():
    truth = random_model("GaussianHMM-diag", 3, 2, gap=3)
    X = draw(truth, [300_000])[0]
    X[123_456:123_500] = 40 + np.random.default_rng(0).normal(size=(44, 2))
    states = hmm.GaussianHMM(4, random_state=0).fit(X).predict(X)
    assert_array_equal(np.flatnonzero(states == states[123_456]), np.arange(123_456, 123_500))


def test_components_far_apart_are_grouped_into_their_states():
    truth = random_model("GMMHMM-diag", 5, gap=4)
    assert_as_good_as_the_truth(unfitted(truth).fit(draw(truth, [20_000])[0]), truth, [20_000])


@pytest.mark.parametrize("count", [40, 400])
def test_a_left_to_right_chain_keeps_its_zeros_and_finds_its_order(count):
    truth = random_model("GaussianHMM-diag", 5, kind="left to right", gap=1)
    lengths = [100] * count
    model = unfitted(truth, init_params="mc")
    model.startprob_ = truth.startprob_
    model.transmat_ = (truth.transmat_ > 0) / (truth.transmat_ > 0).sum(axis=1, keepdims=True)
    model.fit(draw(truth, lengths)[0], lengths)
    assert_array_equal(model.transmat_ == 0, truth.transmat_ == 0)
    assert_array_equal(model.startprob_, truth.startprob_)
    assert_as_good_as_the_truth(model, truth, lengths)


def test_few_rows_of_many_columns_are_shrunk_and_predict_better():
    truth = random_model("GaussianHMM-full", 3, 20, gap=1)
    X, unseen = (draw(truth, [200], seed)[0] for seed in (0, 1))
    shrunk, plain = (unfitted(truth, accelerate=accelerate).fit(X) for accelerate in (True, False))
    assert shrunk.shrinkage_ > 0 == plain.shrinkage_
    assert shrunk.score(unseen) > plain.score(unseen) + 100


def test_what_the_rows_never_did_stays_possible_only_by_default():
    X = np.repeat([0, 1], 50)[:, None]
    unseen = [[1], [0], [2]]
    default, plain = (hmm.CategoricalHMM(2, n_features=3, random_state=0, accelerate=a).fit(X) for a in (True, False))
    assert np.isfinite(default.score(unseen)) and plain.score(unseen) == -np.inf
    assert_allclose(default.score(X), plain.score(X), atol=0.01)


def test_symbols_that_the_start_never_saw_are_no_obstacle():
    X = draw(random_model("CategoricalHMM", gap=6), [60_000])[0]
    X[::1000, 0] = 4 + np.arange(60)
    assert np.isfinite(hmm.CategoricalHMM(3, random_state=0, tol=1.0).fit(X).score(X))


@pytest.mark.parametrize("case", ["PoissonHMM", "MultinomialHMM", "CategoricalHMM"])
@pytest.mark.parametrize("accelerate", [True, False])
def test_emission_probabilities_of_zero_are_exact_and_stay_so(case, accelerate):
    model = random_model(case, accelerate=accelerate)
    rates = getattr(model, model._main)
    rates[0] = [0, 0.5, 0.25, 0.25]
    X = draw(model, [500])[0]
    rules_out = X[:, 0] == 0 if case == "CategoricalHMM" else X[:, 0] > 0
    assert rules_out.any() and (model.predict_proba(X)[rules_out, 0] == 0).all()
    assert getattr(model.fit(X), model._main)[0, 0] == 0


@pytest.mark.parametrize(
    "case", ["GaussianHMM-full", "GaussianHMM-tied", "GMMHMM-tied", "PoissonHMM", "CategoricalHMM"]
)
@pytest.mark.parametrize("accelerate", [True, False])
def test_a_state_that_is_never_visited_or_left_keeps_sound_parameters(case, accelerate):
    model = random_model(case, accelerate=accelerate)
    model.startprob_ = [1, 0, 0]
    model.transmat_ = [[0, 1, 0], [0.5, 0.5, 0], [0.2, 0.3, 0.5]]  # state 1 ends each sequence, and 2 is out of reach
    lengths = [2] * 100
    X = draw(model, lengths)[0]
    before = getattr(model, model._main)[2].copy()
    model.fit(X, lengths)
    assert_allclose(model.transmat_.sum(axis=1), 1)
    assert_allclose(getattr(model, model._main)[2], before)
    assert np.isfinite(model.score(X, lengths))


@pytest.mark.parametrize("X", [np.zeros((30, 2)), np.eye(3), np.repeat([[0.0], [1.0]], 20, axis=0)], ids=len)
@pytest.mark.parametrize("case", ["GaussianHMM-full", "GaussianHMM-diag", "PoissonHMM"])
def test_degenerate_data_give_a_usable_model(X, case):
    for lengths in None, [1] * len(X):
        model = unfitted(random_model(case)).fit(X, lengths)
        assert np.isfinite(model.score(X + 1, lengths))
        assert_allclose(model.predict_proba(X, lengths).sum(axis=1), 1)


def test_the_order_of_the_sequences_decides_nothing():
    parts = np.split(table("geyser")[:297], 3)
    first, second = (hmm.GMMHMM(2, 2, random_state=0).fit(np.vstack(each), [99] * 3) for each in (parts, parts[::-1]))
    assert_same_parameters(first, second, 1e-6)


@pytest.mark.parametrize("case", ["GaussianHMM-full", "GMMHMM-diag", "PoissonHMM", "CategoricalHMM"])
@pytest.mark.parametrize("lengths", [[300, 200, 1, 99], [9000, 9000, 50, 700]], ids=["small", "sampled"])
def test_blocks_give_the_fit_of_the_whole(case, lengths):
    truth = random_model(case, gap=4)
    X = draw(truth, lengths)[0]
    first, second, third = np.split(X, np.cumsum(lengths)[[0, 2]])
    blocks = [first, {"X": second, "lengths": lengths[1:3]}, {"X": third}]
    whole, pieces = (random_model(case, seed=1, accelerate=False, n_iter=3, tol=0) for _ in range(2))
    assert_same_parameters(whole.fit(X, lengths), pieces.fit_blocks(blocks))
    assert_allclose([whole.score(blocks), whole.bic(blocks)], [whole.score(X, lengths), whole.bic(X, lengths)])
    assert_as_good_as_the_truth(unfitted(truth).fit_blocks(blocks), truth, lengths)


@pytest.mark.parametrize("case", ["GaussianHMM-full", "GaussianHMM-diag", "GMMHMM-tied", *CASES[-3:]])
def test_missing_values_are_marginalised(case):
    truth = random_model(case, gap=4, missing="marginalize")
    X = draw(truth, [4000])[0].astype(float)
    shape = (len(X), 1) if case == "MultinomialHMM" else X.shape
    holed = np.where(np.random.default_rng(0).random(shape) < 0.15, np.nan, X)
    assert_as_good_as_the_truth(unfitted(truth).fit(holed), truth, [4000])

    assert_allclose(truth.score(holed.astype("float32")), truth.score(holed), rtol=1e-6)

    X[10] = np.nan  # a row that says nothing only moves the chain on
    assert_allclose(truth.filter(X)[10], truth.filter(X)[9] @ truth.transmat_)
    assert_allclose(truth.score(X[:11]), truth.score(X[:10]))
    with pytest.raises(ValueError, match="missing='marginalize'"):
        truth.set_params(missing="raise").score(X)


def test_a_missing_column_leaves_the_model_of_the_others():
    for case in "GaussianHMM-full", "PoissonHMM":
        whole, part = (random_model(case, missing="marginalize") for _ in range(2))
        setattr(part, part._main, getattr(whole, whole._main)[:, :3])
        if case != "PoissonHMM":
            part.covars_ = whole.covars_[:, :3, :3]
        X = draw(whole, [200])[0]
        assert_allclose(whole.score(X * [1, 1, 1, np.nan]), part.score(X[:, :3]))


@pytest.mark.parametrize("starts", METHODS[1:])
@pytest.mark.parametrize("case", ["GaussianHMM-diag", "GMMHMM-tied", "CategoricalHMM"])
def test_every_named_start_ends_above_one_state(case, starts):
    truth = random_model(case, gap=4)
    X = draw(truth, [1000])[0]
    assert unfitted(truth, starts=starts).fit(X).score(X) > unfitted(truth, n_components=1).fit(X).score(X) + 10


def test_data_as_users_hold_them_give_one_fit(tmp_path):
    X = table("geyser").round()
    np.save(tmp_path / "x.npy", X.astype(np.int16))
    expected = hmm.GaussianHMM(2, random_state=0).fit(X, [200, 99])
    forms = X.tolist(), pd.DataFrame(X), np.asfortranarray(X, "float32"), np.load(tmp_path / "x.npy", mmap_mode="r")
    for form in *forms, X[::-1].copy()[::-1]:
        model = hmm.GaussianHMM(2, random_state=0).fit(form, pd.Series([200.0, 99.0]))
        assert_same_parameters(model, expected)
        assert_allclose(model.score(form), expected.score(X))


def test_only_a_fit_that_was_left_to_converge_warns():
    with pytest.warns(ConvergenceWarning, match="Raise n_iter"):
        model = hmm.PoissonHMM(3, n_iter=2, starts="kmeans", random_state=0).fit(QUAKES)
    assert model.monitor_.converged and not model.converged_
    assert model.set_params(n_iter=3, tol=1e-9).fit(QUAKES).monitor_.iter == 3
