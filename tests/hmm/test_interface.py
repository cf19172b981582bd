"""Attributes, sampling, filtering, files, pictures and errors."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import fastem
from fastem import hmm, plot
from tests.helpers import DATA, KINDS, table
from tests.hmm.models import CASES, assert_same_parameters, draw, random_model


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("d", [1, 3, 4])
def test_covars_are_a_matrix_for_each_state_and_can_be_set_again(kind, d):
    truth = random_model(f"GaussianHMM-{kind}", d=d)
    X = draw(truth, [300])[0]
    model = hmm.GaussianHMM(3, kind, random_state=0).fit(X)
    assert model.covars_.shape == truth.covars_.shape == (3, d, d) and model.n_features == d
    score = model.score(X)
    model.covars_ = model.covars_
    assert model.score(X) == score


@pytest.mark.parametrize("case", CASES)
def test_samples_follow_the_model(case):
    model = random_model(case, gap=4, accelerate=False, n_iter=1, tol=0)
    X, states = model.sample(40_000, random_state=0, currstate=2)
    pairs = np.bincount(3 * states[:-1] + states[1:]).reshape(3, 3)
    assert states[0] == 2 and X.dtype.kind == ("f" if "-" in case else "i")
    assert_allclose(pairs / pairs.sum(axis=1, keepdims=True), model.transmat_, atol=0.02)
    assert_allclose(np.bincount(states) / len(X), model.get_stationary_distribution(), atol=0.03)
    assert_array_equal(X, model.sample(40_000, random_state=0, currstate=2)[0])
    before = model.score(X)
    assert model.set_params(params=model.params[1:]).fit(X).score(X) < before + model.n_parameters_ + 10


def test_a_stationary_distribution_exists_for_awkward_chains():
    model = hmm.GaussianHMM(2)
    for transitions, expected in (
        ([[0, 1], [1, 0]], [0.5, 0.5]),
        ([[0.9, 0.1], [0, 1]], [0, 1]),
        ([[1 - 1e-15, 1e-15], [3e-15, 1 - 3e-15]], [0.75, 0.25]),
        (np.eye(2), [0.5, 0.5]),
    ):
        model.transmat_ = transitions
        assert_allclose(model.get_stationary_distribution(), expected, atol=1e-12)


@pytest.mark.parametrize("case", ["GaussianHMM-diag", "CategoricalHMM"])
def test_live_filtering_goes_on_from_the_last_row(case):
    model = random_model(case, gap=1)
    X = draw(model, [20_000])[0]
    whole = model.filter(X)
    assert_allclose(model.filter(X[7:8], previous=whole[6]), whole[7:8])
    assert_allclose(model.filter(X[7:], previous=whole[6]), whole[7:], atol=1e-11)
    two = np.r_[X[5:10], X[20:23]]
    assert_allclose(model.filter(two, [5, 3], whole[[4, 19]]), np.r_[whole[5:10], whole[20:23]])
    assert_allclose(model.filter(two, [5, 3], whole[4]), np.r_[whole[5:10], model.filter(X[20:23])])
    with pytest.raises(ValueError, match="previous must have shape"):
        model.filter(X, previous=whole[:2])


@pytest.mark.parametrize("n", [10, 30_000])
def test_an_impossible_sequence_scores_minus_infinity_and_is_named(n):
    model = hmm.CategoricalHMM(2, init_params="")
    model.startprob_, model.transmat_, model.emissionprob_ = [1, 0], [[0.5, 0.5], [0, 1]], np.eye(2)
    X = np.r_[0, 1, 0, np.ones(n), 0, np.ones(n)][:, None]
    lengths = [2, 2 * n + 2]
    assert model.score(X, lengths) == -np.inf and model.bic(X, lengths) == np.inf
    for method in model.decode, model.predict, model.predict_proba, model.score_samples, model.filter:
        with pytest.raises(ValueError, match=f"Sequence 1 is impossible .* at row {n + 3} "):
            method(X, lengths)
    with pytest.raises(ValueError, match="impossible under the initial parameters"):
        model.fit(X, lengths)
    assert model.startprob_ == [1, 0] and model.n_features is None


@pytest.mark.parametrize("lengths", [[5, 4], [11], [], [12, -2], [10, 0], [4.5, 5.5], [[5, 5]], "ab", [5, np.nan]])
def test_wrong_lengths_are_refused_by_name(lengths):
    model = random_model("GaussianHMM-diag")
    X = np.ones((10, 4))
    for call in (
        model.fit,
        model.score,
        model.decode,
        lambda X, lengths: model.fit_blocks([{"X": X, "lengths": lengths}]),
    ):
        with pytest.raises(ValueError, match="lengths"):
            call(X, lengths)


@pytest.mark.parametrize(
    ("case", "name", "value", "words"),
    [
        ("GaussianHMM-diag", "startprob_", [0.5, 0.5], "startprob_ must have shape"),
        ("GaussianHMM-diag", "transmat_", np.ones((3, 3)), "transmat_ .* sum to 1"),
        ("GaussianHMM-diag", "means_", np.zeros((2, 4)), "means_ must have shape"),
        ("GaussianHMM-diag", "means_", np.full((3, 4), np.nan), "means_ contains NaN"),
        ("GaussianHMM-diag", "covars_", np.ones((3, 5)), "covars_ must have shape"),
        ("GaussianHMM-diag", "covars_", np.ones((3, 4, 4)) + np.eye(4), "does not have the structure"),
        ("GaussianHMM-full", "covars_", np.zeros((3, 4, 4)), "positive definite"),
        ("GaussianHMM-full", "covariance_type", "round", "covariance_type must be"),
        ("GaussianHMM-full", "algorithm", "beam", "algorithm must be"),
        ("GMMHMM-tied", "weights_", np.ones((3, 2)), "weights_ .* sum to 1"),
        ("GMMHMM-tied", "n_mix", 3, "must have shape"),
        ("PoissonHMM", "lambdas_", -np.ones((3, 4)), "lambdas_ must not be negative"),
        ("CategoricalHMM", "emissionprob_", np.eye(3), "symbol 3"),
        ("CategoricalHMM", "n_features", 5, "emissionprob_ must have shape"),
    ],
)
def test_bad_attributes_are_refused_by_name(case, name, value, words):
    model = random_model(case)
    X = draw(model, [100])[0]
    with pytest.raises(ValueError, match=words):
        setattr(model, name, value)
        model.predict(X)


@pytest.mark.parametrize(
    ("model", "X", "words"),
    [
        (hmm.CategoricalHMM(2), [[0], [0.5]], "whole numbers"),
        (hmm.CategoricalHMM(2), [[0], [-1]], "from 0 up"),
        (hmm.CategoricalHMM(2), [[0, 1], [1, 1]], "one column"),
        (hmm.CategoricalHMM(2), [[0], [10**12]], "the limit is"),
        (hmm.CategoricalHMM(2, n_features=2), [[0], [2]], "symbol 2"),
        (hmm.PoissonHMM(2), [[0], [1.5]], "whole"),
        (hmm.MultinomialHMM(2, 3), [[1, 2], [2, 2]], "n_trials"),
        (hmm.MultinomialHMM(2, missing="marginalize"), [[1, 2], [2, np.nan]], "missing whole"),
        (hmm.GaussianHMM(3), [[0], [1]], "n_samples=2"),
        (hmm.GaussianHMM(5000), [[0], [1]], "the limit"),
        (hmm.GaussianHMM(2, params="stx"), [[0], [1]], "params may hold"),
        (hmm.GaussianHMM(2, init_params="kmeans"), [[0], [1]], "starts='kmeans'"),
        (hmm.GaussianHMM(2, transmat_prior=[1, 2, 3]), [[0], [1]], "transmat_prior has shape"),
        (hmm.GaussianHMM(2, missing="marginalize"), [[0, np.nan], [1, np.nan]], "NaN in every row"),
    ],
)
def test_a_bad_fit_names_its_cause_and_changes_nothing(model, X, words):
    before = dict(vars(model))
    with pytest.raises(ValueError, match=words):
        model.fit(X)
    assert vars(model) == before


def test_what_belongs_to_mixtures_is_refused():
    model = random_model("GaussianHMM-diag")
    X = draw(model, [50])[0]
    with pytest.raises(ValueError, match="no sample_weight"):
        model.fit_blocks([(X, [25, 25])])
    for call in (
        lambda: fastem.fit_many(model, [X]),
        lambda: fastem.bootstrap(model, X),
        lambda: fastem.likelihood_ratio_test(model, X),
        lambda: plot.density(model, X),
        lambda: plot.profiles(model),
    ):
        with pytest.raises((TypeError, ValueError), match="GaussianHMM"):
            call()
    with pytest.raises(NotFittedError, match="no means_"):
        hmm.GaussianHMM().score(X)


def test_a_subclass_whose_steps_would_be_ignored_is_refused():
    class Own(hmm.GaussianHMM):
        def _do_mstep(self, stats):
            raise NotImplementedError

    with pytest.raises(TypeError, match="overrides _do_mstep"):
        Own(2).fit(table("geyser"))


def test_an_attribute_that_a_fit_will_overwrite_is_reported_once(caplog):
    model = hmm.GaussianHMM(2, random_state=0)
    model.startprob_ = [1, 0]
    model.fit(table("geyser")).fit(table("geyser"))
    assert [record.getMessage()[:18] for record in caplog.records] == ["startprob_ was set"]


def test_verbose_prints_each_iteration(capsys):
    model = hmm.GaussianHMM(2, verbose=True, accelerate=False, random_state=0).fit(table("geyser"))
    assert_allclose([float(line.split()[1]) for line in capsys.readouterr().err.splitlines()], model.monitor_.history)


@pytest.mark.parametrize("case", CASES)
def test_a_saved_model_predicts_and_continues_bit_for_bit(case, tmp_path):
    model = random_model(case, random_state=0)
    X = draw(model, [300])[0]
    for _ in range(2):  # as it was set by hand, and then fitted
        fastem.save(model, tmp_path / "model")
        for loaded in fastem.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
            assert vars(loaded).keys() == vars(model).keys() and vars(loaded.monitor_) == vars(model.monitor_)
            assert loaded.summary() == model.summary() and loaded.score(X) == model.score(X)
        assert_same_parameters(fastem.load(tmp_path / "model").fit(X), model.fit(X), tolerance=0)


def test_a_file_of_format_2_still_opens():
    model = fastem.load(DATA / "saved" / "chain.v2.npz")
    assert_allclose(model.score(table("geyser")), model.log_likelihood_, rtol=1e-9)
    assert model.monitor_.converged and model.covars_.shape == (3, 2, 2)


def test_the_summary_shows_the_criteria_and_the_transitions():
    X = pd.DataFrame(table("geyser"), columns=["wait\n", "duration"])
    model = hmm.GaussianHMM(2, random_state=0).fit(X)
    rows = [" ".join(line.split()) for line in model.summary().splitlines()]
    assert "from 1 {:.3f} {:.3f}".format(*model.transmat_[1]) in rows
    assert "mean of duration {:.3f} {:.3f}".format(*model.means_[:, 1]) in rows
    assert f"BIC {model.bic(X):.2f}" in model.summary() and "wait\n" not in model.summary()


@pytest.mark.parametrize("n", [300, 30_000])
def test_the_plot_shows_the_states_behind_the_series(n):
    plt.switch_backend("agg")
    model = random_model("GaussianHMM-diag", d=2, kind="sticky", gap=9)
    X = draw(model, [n])[0]
    ax = plot.states(model.fit(frame := pd.DataFrame(X, columns=["a", r"$\bad{$"])), frame, column=1)
    ax.figure.canvas.draw()  # the name is not valid mathtext
    colours = np.array([patch.get_facecolor() for patch in ax.get_legend().legend_handles])
    assert_allclose(
        ax.collections[0].get_array()[0].mean(axis=0), colours[model.predict(frame)].mean(axis=0), atol=1e-3
    )
    assert (ax.lines[0].get_ydata().min(), ax.lines[0].get_ydata().max()) == (X[:, 1].min(), X[:, 1].max())
    assert_allclose(plot.convergence(model).lines[0].get_ydata(), model.monitor_.history)
    plt.close("all")
