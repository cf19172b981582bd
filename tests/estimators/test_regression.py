import copy

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import stats
from scipy.special import expit, logsumexp, softmax
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression

import fastem
from fastem import RegressionMixture, reference
from tests.helpers import DATA, IGNORE_CONVERGENCE, TEXTBOOK

FAMILIES = ["gaussian", "poisson", "binomial"]
TRUTH = np.array([[0.5, 1.0, -0.5], [1.0, -0.8, 0.3]])


def simulate(family, n=2000, seed=0, trials=10):
    """X, y, and the other arrays. The second component has the log odds 0.5 + 2 z."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    arrays = {"covariates": rng.normal(size=(n, 1)), "offset": rng.normal(0, 0.2, n)}
    own = TRUTH[1 * (rng.random(n) < expit(0.5 + 2 * arrays["covariates"][:, 0]))]
    predictor = own[:, 0] + (X * own[:, 1:]).sum(axis=1) + arrays["offset"]
    if family == "binomial":
        arrays["trials"] = rng.integers(1, trials + 1, n)
        return X, rng.binomial(arrays["trials"], expit(predictor)), arrays
    return X, rng.normal(predictor, 0.5) if family == "gaussian" else rng.poisson(np.exp(predictor)), arrays


def part(arrays, rows):
    return {name: values[rows] for name, values in arrays.items()}


@pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
@pytest.mark.parametrize("family", FAMILIES)
def test_weighted_steps_match_the_reference(family):
    X, y, _ = simulate(family, trials=1)
    w = np.random.default_rng(1).exponential(size=len(y))
    model = RegressionMixture(2, family, **TEXTBOOK, shrinkage=0, max_iter=4, warm_start=True)
    model.weights_, model.intercept_, model.coef_, model.scale_ = [0.5, 0.5], TRUTH[:, 0], 0.8 * TRUTH[:, 1:], [1, 1]
    start = reference.Regression(TRUTH * [1, 0.8, 0.8], np.ones(2), family)
    weights, components, history = reference.em(np.c_[X, y], np.full(2, 0.5), start, 4, w)
    model.fit(X, y, w)
    assert_allclose(model.lower_bounds_, history, rtol=1e-9)
    assert_allclose(np.c_[model.intercept_, model.coef_], components.coefficients, atol=1e-8)
    assert_allclose(np.c_[model.weights_, getattr(model, "scale_", [1, 1])], np.c_[weights, components.scales])


@pytest.mark.parametrize("family", FAMILIES)
def test_the_truth_is_recovered_and_densities_match_scipy(family):
    X, y, arrays = simulate(family, 20_000)
    model = RegressionMixture(2, family, random_state=0).fit(X, y, **arrays)
    order = (-model.coef_[:, 0]).argsort()
    assert_allclose(np.c_[model.intercept_, model.coef_][order], TRUTH, atol=0.04)
    assert_allclose(
        np.diff(np.c_[model.covariate_intercept_, model.covariate_coef_][order], axis=0), [[0.5, 2]], atol=0.15
    )

    weights = softmax(model.covariate_intercept_ + arrays["covariates"] @ model.covariate_coef_.T, axis=1)
    predictors = model.intercept_ + X @ model.coef_.T + arrays["offset"][:, None]
    if family == "gaussian":
        each = stats.norm(predictors, model.scale_)
    else:
        trials = arrays.get("trials", y)[:, None]
        each = stats.poisson(np.exp(predictors)) if family == "poisson" else stats.binom(trials, expit(predictors))
    joint = np.log(weights) + (each.logpdf if family == "gaussian" else each.logpmf)(y[:, None])
    assert_allclose(model.predict_joint_log_proba(X, y, **arrays), joint, rtol=1e-9)
    assert_allclose(model.predict_proba(X, y, **arrays), softmax(joint, axis=1), atol=1e-10)
    assert_allclose(model.predict(X, **arrays), (weights * each.mean()).sum(axis=1))
    assert_allclose([model.score(X, y, **arrays) * 20_000, model.log_likelihood_], logsumexp(joint, axis=1).sum())
    assert_allclose(model.bic(X, y, **arrays) + 2 * model.log_likelihood_, model.n_parameters_ * np.log(20_000))

    again = clone(model).fit(X, model.sample_response(X, 1, **arrays)[0], **arrays)
    assert_allclose(np.sort(again.coef_, axis=0), np.sort(model.coef_, axis=0), atol=0.04)


def test_the_maxima_and_the_errors_are_flexmixs():
    """The figures are flexmix 2.3.18's, polished on the exact likelihood."""
    tones, patents = (pd.read_csv(DATA / f"{name}.csv") for name in ("tonedata", "patent"))
    X, y = tones[["stretchratio"]], tones.tuned
    model = RegressionMixture(2, shrinkage=0, random_state=0).fit(X, y)
    assert_allclose([model.log_likelihood_, model.n_parameters_], [141.198, 7], atol=0.01)
    assert "slope: stretchratio" in model.summary()
    model = RegressionMixture(3, "poisson", shrinkage=0, random_state=0)
    model.fit(patents[["lgRD"]], patents.Patents, covariates=patents[["RDS"]])
    assert_allclose([model.log_likelihood_, model.n_parameters_], [-197.675, 10], atol=0.01)


def test_bootstrap_errors_are_those_of_least_squares_for_classes_far_apart():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 1))
    y = np.tile([0, 50], 500) + X[:, 0] + rng.normal(size=1000) * np.tile([1, 3], 500)
    Z = rng.normal(size=1000)
    model = RegressionMixture(2, random_state=0).fit(X, y, covariates=Z)
    errors = fastem.bootstrap(model, X, 300, y=y, covariates=Z).standard_errors
    assert_allclose(errors["coef"][:, 0], model.scale_ / np.sqrt(500), rtol=0.2)
    assert_allclose(errors["covariate_coef"][:, 0], [0, 2 / np.sqrt(1000)], rtol=0.2)


@pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
@pytest.mark.parametrize("family", FAMILIES)
def test_blocks_dask_batches_and_repeats_equal_the_plain_fit(family):
    X, y, arrays = simulate(family, 900)
    start = RegressionMixture(2, family, shrinkage=0, max_iter=1, init_params="kmeans", random_state=0)
    start.fit(X, y, **arrays).set_params(**TEXTBOOK, warm_start=True, max_iter=4)
    w = np.arange(900) % 3
    whole = copy.deepcopy(start).fit(X, y, w, **arrays)

    everything = {"X": X, "y": y, "sample_weight": w, **arrays}
    lazy = {name: da.from_array(values, 400 if name == "X" else 250) for name, values in everything.items()}
    sets = {name: [values[:800], values] * 2 for name, values in everything.items()}
    for other in (
        copy.deepcopy(start).fit_blocks([part(everything, slice(at, at + 300)) for at in (0, 300, 600)]),
        copy.deepcopy(start).fit(**lazy),
        fastem.fit_many(start, sets.pop("X"), **sets)[3],
        copy.deepcopy(start).fit(**part({"X": X, "y": y, **arrays}, np.arange(900).repeat(w))),
    ):
        assert_allclose(np.c_[other.coef_, other.covariate_coef_], np.c_[whole.coef_, whole.covariate_coef_], atol=1e-8)
    del lazy["sample_weight"]
    assert_allclose(whole.predict_proba(**lazy).compute(), whole.predict_proba(X, y, **arrays))
    assert_allclose(whole.score([everything]), whole.score(**everything))


@pytest.mark.parametrize("family", FAMILIES)
def test_default_fits_from_blocks_and_batches_find_the_truth(family):
    X, y, arrays = simulate(family, 6000)
    everything = {"X": X, "y": y, **arrays}
    model = RegressionMixture(2, family, random_state=0)
    sets = {name: np.array_split(values, 4) for name, values in everything.items()}
    blocks = [part(everything, slice(at, at + 2000)) for at in (0, 2000, 4000)]
    for fit in *fastem.fit_many(model, sets.pop("X"), **sets), model.fit_blocks(blocks):
        assert_allclose(np.sort(fit.coef_[:, 0]), [-0.8, 1], atol=0.15)


@pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
def test_a_step_that_would_overshoot_is_shortened():
    rng = np.random.default_rng(0)
    X = rng.standard_cauchy((500, 1))
    y = rng.random(500) < 0.5
    model = RegressionMixture(1, "binomial", **TEXTBOOK, shrinkage=0, max_iter=60, warm_start=True)
    model.weights_, model.intercept_, model.coef_ = [1], [0], [[5]]
    gains = np.diff(model.fit(X, y).lower_bounds_)
    assert gains.min() > -1e-9 and (gains[:20] == 0).any()
    assert_allclose(model.coef_, LogisticRegression(C=1e12, tol=1e-12).fit(X, y).coef_, atol=1e-5)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_offsets_units_and_collinear_columns_leave_the_fit_alone(fit_intercept):
    X, y, _ = simulate("gaussian")
    awkward = np.c_[X[:, 0] * 1e-8, X[:, 1] + 1e7 * fit_intercept, X[:, 0], X[:, 0], np.full(2000, 0.1 * fit_intercept)]
    model = RegressionMixture(1, fit_intercept=fit_intercept, shrinkage=0).fit(awkward, y)
    assert_allclose(
        model.predict(awkward), LinearRegression(fit_intercept=fit_intercept).fit(X, y).predict(X), atol=1e-5
    )
    assert_allclose(model.coef_[0, 2], model.coef_[0, 3], rtol=1e-3)
    two = RegressionMixture(2, fit_intercept=fit_intercept, random_state=0)
    assert_allclose(clone(two).fit(awkward, y).score(awkward, y), two.fit(X, y).score(X, y), atol=1e-3)


@pytest.mark.parametrize(("shrinkage", "most"), [("auto", 50), (0, 1e4)])
@pytest.mark.parametrize("k", [1, 2])
def test_separated_classes_give_finite_slopes(k, shrinkage, most):
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = RegressionMixture(k, "binomial", shrinkage=shrinkage, random_state=0).fit(X, X[:, 0] > 0)
    assert abs(model.coef_).max() < most and ((model.predict(X) > 0.5) == (X[:, 0] > 0)).mean() > 0.98
    y = 10 * (X[:, 0] > 0) + X[:, 1] + np.random.default_rng(1).normal(size=200)
    model = RegressionMixture(2, shrinkage=shrinkage, random_state=0).fit(X[:, 1:], y, covariates=X[:, 0])
    assert 5 < abs(model.covariate_coef_).max() < 2 * most


def test_few_rows_for_each_slope_are_shrunk():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2080, 25))
    y = 0.5 * X[:, 0] + np.tile([0, 8], 1040) + rng.normal(size=2080)
    model, plain = (RegressionMixture(2, shrinkage=s, random_state=0).fit(X[:80], y[:80]) for s in ("auto", 0))
    assert model.score(X[80:], y[80:]) > max(plain.score(X[80:], y[80:]) + 0.5, -3)


def test_labels_name_the_components_and_the_test_counts_them(tmp_path):
    X, y, arrays = simulate("gaussian", 400)
    model = RegressionMixture(2, random_state=0)
    shares = model.fit(X, y, **arrays).predict_proba(X, y, **arrays)
    labels = np.where(shares.max(axis=1) > 0.9999, shares.argmin(axis=1), -1)
    assert_allclose(clone(model).fit(X, y, labels=labels, **arrays).coef_, model.coef_[::-1], atol=0.01)
    one, two = (fastem.likelihood_ratio_test(RegressionMixture(k), X, 59, 0, y=y, **arrays).p_value for k in (1, 2))
    assert one < 0.02 and two > 0.05
    fastem.save(model, tmp_path / "model")
    assert_equal(fastem.load(tmp_path / "model").predict(X, **arrays), model.predict(X, **arrays))
    assert not hasattr(model.set_params(family="poisson").fit(X, abs(y).round()), "scale_")
    assert not hasattr(model, "covariate_coef_")


def test_bad_arrays_are_refused_by_name():
    X, y, arrays = simulate("binomial", 200)
    arrays["covariates"] = pd.DataFrame(np.c_[arrays["covariates"], X[:, 0]], columns=["a", "b"])
    model = RegressionMixture(1, "binomial").fit(X, y, **arrays)
    for change, words in (
        ({"y": None}, "requires y"),
        ({"y": y[1:]}, "y has shape"),
        ({"y": y + 0.5}, "y must hold counts"),
        ({"y": y + 100}, "above trials"),
        ({"y": np.where(y > 0, y, np.nan)}, "y contains NaN"),
        ({"y": ["a"] * 200}, "y must hold numbers"),
        ({"y": X}, "one number for each row"),
        ({"offset": None}, "fitted with offset"),
        ({"covariates": None}, "2 covariates"),
        ({"covariates": arrays["covariates"][["b", "a"]]}, "covariates are"),
        ({"exposure": y}, "exposure"),
    ):
        with pytest.raises((ValueError, TypeError), match=words):
            model.score_samples(X, **({"y": y} | arrays | change))
    for call, words in (
        (lambda: RegressionMixture().fit(X, y, trials=10), "only for family='binomial'"),
        (lambda: fastem.GaussianMixture().fit(X, covariates=X), "covariates"),
        (lambda: RegressionMixture().fit_blocks([{"X": X, "y": y}, {"X": X}]), "blocks differ"),
        (model.sample, "sample_response"),
    ):
        with pytest.raises((ValueError, TypeError), match=words):
            call()


def test_small_components_among_many_are_found():
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(50_000, 3))
        truth = rng.normal(size=(10, 4))
        own = truth[rng.choice(10, 50_000, p=rng.dirichlet(np.full(10, 3)))]
        model = RegressionMixture(10, random_state=0).fit(X, rng.normal(own[:, 0] + (X * own[:, 1:]).sum(axis=1), 0.1))
        assert_allclose(np.sort(model.intercept_), np.sort(truth[:, 0]), atol=0.03)


def test_tiny_residuals_keep_their_scale():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 1))
    y = 100 + X[:, 0] * np.tile([1, -1], 500) + rng.normal(size=1000) * np.tile([1e-7, 1e-4], 500)
    assert_allclose(np.sort(RegressionMixture(2, random_state=0).fit(X, y).scale_), [1e-7, 1e-4], rtol=0.1)


def test_a_fit_from_blocks_forgets_the_names_of_earlier_covariates():
    X, y, _ = simulate("gaussian", 200)
    model = RegressionMixture(2, random_state=0).fit(X, y, covariates=pd.DataFrame(X, columns=["a", "b"]))
    assert "log odds: b" in model.summary()
    assert "log odds: z0" in model.fit_blocks([{"X": X, "y": y, "covariates": X[:, 0]}]).summary()


def test_the_names_of_covariates_are_checked_in_blocks_too():
    rng = np.random.default_rng(0)
    X, y, Z = (
        rng.normal(size=(200, 1)),
        rng.normal(size=200),
        pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"]),
    )
    block, swapped = ({"X": X, "y": y, "covariates": frame} for frame in (Z, Z[["b", "a"]]))
    model = RegressionMixture(2, tol=1e-2, random_state=0)
    with pytest.raises(ValueError, match="Block 1: the columns of its covariates"):
        model.fit_blocks([block, swapped])
    assert model.fit_blocks([block, block]).covariate_names_in_ == ["a", "b"]
    with pytest.raises(ValueError, match="The covariates are"):
        model.score([swapped], None)
