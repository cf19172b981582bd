import copy

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy.special import expit, logsumexp, softmax
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

import fastem
from fastem import LatentClassMixture, reference
from tests.helpers import DATA, IGNORE_CONVERGENCE, TEXTBOOK

FAMILIES = {
    "visits": "negative_binomial",
    "colour": "categorical",
    "height": "gaussian",
    "member": "categorical",
    "calls": "poisson",
    "rating": "categorical",
}
COLOURS = ["blue", "green", "red"]


def simulate(n=1500, seed=0, holes=0.1):
    """A frame, its classes, and a covariate. Class 1 has the log odds 1.5 z."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    c = 1 * (rng.random(n) < expit(1.5 * z))
    frame = pd.DataFrame(
        {
            "visits": rng.negative_binomial(2, 2 / (2 + np.array([3, 12])[c])),
            "colour": np.where(c, rng.choice(COLOURS, n, p=[0.7, 0.2, 0.1]), rng.choice(COLOURS, n, p=[0.1, 0.3, 0.6])),
            "height": rng.normal(160 + 15 * c, 5 + 2 * c),
            "member": rng.random(n) < 0.2 + 0.6 * c,
            "calls": rng.poisson(2 + 4 * c),
            "rating": 1 + rng.binomial(4, 0.3 + 0.4 * c),
        }
    ).convert_dtypes()
    return frame.mask(rng.random(frame.shape) < holes), c, z


def as_reference(model, frame):
    """The model, and the frame as its matrix."""
    parameters = []
    columns = []
    for j, (name, family) in enumerate(model.families_.items()):
        column = frame[name].astype(object)
        if family == "categorical":
            parameters.append(model.probabilities_[name])
            column = column.map({level: code for code, level in enumerate(model.categories_[name])})
        else:
            second = {"gaussian": model.variances_, "negative_binomial": model.dispersions_}.get(family)
            parameters.append(model.means_[:, [j]] if second is None else np.c_[model.means_[:, j], second[:, j]])
        columns.append(column.astype("Float64").to_numpy(float, na_value=np.nan))
    return reference.LatentClasses(list(model.families_.values()), parameters), np.column_stack(columns)


@pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
@pytest.mark.parametrize("k", [2, 11])
def test_weighted_steps_match_the_reference(k):
    frame = simulate()[0]
    w = np.random.default_rng(1).exponential(size=1500)
    model = LatentClassMixture(k, FAMILIES | {"visits": "poisson"}, **TEXTBOOK, shrinkage=0, random_state=0)
    model.set_params(init_params="random", max_iter=0).fit(frame)
    start, x = as_reference(model, frame)
    weights, components, history = reference.em(x, model.weights_, start, 4, w)
    model.set_params(warm_start=True, max_iter=4).fit(frame, sample_weight=w)
    assert_allclose(model.lower_bounds_, history, rtol=1e-10)
    assert_allclose(model.weights_, weights)
    assert_allclose(np.hstack(as_reference(model, frame)[0].parameters), np.hstack(components.parameters))


def test_the_maximum_is_the_references_fixed_point():
    frame = simulate()[0]
    model = LatentClassMixture(2, FAMILIES, shrinkage=0, tol=1e-13, random_state=0).fit(frame)
    components, x = as_reference(model, frame)
    stepped = reference.em(x, model.weights_, components, 1)[1]
    assert_allclose(np.hstack(stepped.parameters), np.hstack(components.parameters), rtol=1e-5)
    assert np.diff(model.lower_bounds_).min() > -1e-9 and model.n_parameters_ == 1 + 2 * (2 + 2 + 2 + 1 + 1 + 4)


def test_covariates_are_recovered_and_densities_match_the_reference():
    frame, classes, z = simulate(20_000)
    model = LatentClassMixture(2, random_state=0).fit(frame, covariates=z)
    assert model.families_ == FAMILIES | {"calls": "negative_binomial"}
    assert_allclose([abs(model.covariate_coef_[1, 0]), model.covariate_intercept_[1]], [1.5, 0], atol=0.07)
    assert_allclose(model.dispersions_[:, [0, 4]], [[0.5, 0], [0.5, 0]], atol=0.04)
    assert adjusted_rand_score(classes, model.predict(frame, covariates=z)) > 0.9

    components, x = as_reference(model, frame)
    weights = softmax(model.covariate_intercept_ + z[:, None] * model.covariate_coef_[:, 0], axis=1)
    joint = np.log(weights) + components.log_density(x)
    assert_allclose(model.predict_joint_log_proba(frame, covariates=z), joint, rtol=1e-9)
    assert_allclose(model.log_likelihood_, logsumexp(joint, axis=1).sum())

    drawn, drawn_classes = model.sample(20_000, 1, covariates=z)
    again = clone(model).fit(drawn, labels=drawn_classes, covariates=z)
    assert_allclose(np.hstack(as_reference(again, frame)[0].parameters), np.hstack(components.parameters), 0.05, 0.02)


@pytest.mark.parametrize(("k", "log_likelihood", "n_parameters"), [(2, -317.257, 15), (3, -293.705, 23)])
def test_the_maxima_are_polcas(k, log_likelihood, n_parameters):
    """The figures are from poLCA 1.6."""
    model = LatentClassMixture(k, shrinkage=0, random_state=0).fit(pd.read_csv(DATA / "carcinoma.csv"))
    assert_allclose([model.log_likelihood_, model.n_parameters_], [log_likelihood, n_parameters], atol=0.01)


CONTAINERS = {
    "categoricals": lambda frame: frame.astype({"colour": "category", "rating": "category"}),
    "objects": lambda frame: frame.astype(object),
    "numpy dtypes": lambda frame: frame.astype({"visits": float, "height": float, "rating": float, "member": object}),
    "arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "polars categoricals": lambda frame: pl.from_pandas(frame).cast({"colour": pl.Categorical}),
    "polars enums": lambda frame: pl.from_pandas(frame).cast({"colour": pl.Enum(COLOURS)}),
    "array": lambda frame: frame.to_numpy(object, na_value=None),
    "lists": lambda frame: frame.to_numpy(object, na_value=np.nan).tolist(),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_same_fit_and_keeps_its_kind(name, tmp_path):
    frame = simulate(400)[0]
    X = CONTAINERS[name](frame)
    clean, model = (LatentClassMixture(2, random_state=0).fit(each) for each in (frame, X))
    assert_equal(model.predict_proba(X), clean.predict_proba(frame))
    assert list(model.categories_.values()) == [COLOURS, [False, True], [1, 2, 3, 4, 5]]

    filled = model.impute(X)
    assert type(filled) is type(model.sample(3)[0]) is (np.ndarray if name == "lists" else type(X))
    assert_allclose(model.score_samples(filled), clean.score_samples(clean.impute(frame)))
    assert_equal(model.predict_proba(X), clean.predict_proba(frame))  # X itself is not filled
    fastem.save(model, tmp_path / "model")
    loaded = fastem.load(tmp_path / "model")
    assert_equal((loaded.predict_proba(X), loaded.families_), (model.predict_proba(X), model.families_))


def test_imputed_cells_follow_the_rest_of_their_row():
    whole = simulate(3000, holes=0)[0]
    frame = whole.mask(np.random.default_rng(1).random(whole.shape) < 0.2)
    model = LatentClassMixture(2, random_state=0).fit(frame)
    guessed, drawn = model.impute(frame), model.impute(frame, draw=True)
    assert (guessed.dtypes == whole.dtypes).all() and guessed.mask(frame.isna()).equals(frame)
    holes = frame.height.isna()
    assert_allclose(guessed.height[holes].astype(float), model.predict_proba(frame[holes]) @ model.means_[:, 2])
    assert (guessed.colour == whole.colour)[frame.colour.isna()].mean() > 0.55
    assert_allclose(drawn.height[holes].std(), whole.height.std(), rtol=0.1)
    nothing = pd.DataFrame({name: [None] for name in frame})
    assert_allclose(model.predict_proba(nothing), [model.weights_])
    assert model.impute(nothing).notna().all(axis=None) and model.score(nothing) == pytest.approx(0, abs=1e-12)


def test_an_unseen_category_counts_as_missing_with_one_warning():
    frame = simulate(300)[0]
    model = LatentClassMixture(2, random_state=0).fit(frame)
    with pytest.warns(UserWarning, match="'pink' in column 'colour'; 9 in column 'rating'") as caught:
        scores = model.score_samples(frame.assign(colour="pink", rating=9))
    assert len(caught) == 1
    assert_equal(scores, model.score_samples(frame.assign(colour=None, rating=None)))


@pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
def test_blocks_dask_and_batches_equal_the_plain_fit():
    frame, _, z = simulate(900)
    order = frame.colour.fillna("").argsort().to_numpy()  # so that no block has every category
    frame, z = frame.iloc[order].reset_index(drop=True), z[order]
    start = LatentClassMixture(2, shrinkage=0, max_iter=1, init_params="kmeans", random_state=0)
    start.fit(frame, covariates=z).set_params(**TEXTBOOK, warm_start=True, max_iter=4)
    whole = copy.deepcopy(start).fit(frame, covariates=z)
    blocks = [{"X": frame[at : at + 300], "covariates": z[at : at + 300]} for at in (0, 300, 600)]
    lazy = dd.from_pandas(frame, npartitions=3)
    for other in (
        copy.deepcopy(start).fit_blocks(blocks),
        copy.deepcopy(start).fit(lazy, covariates=z),
        fastem.fit_many(start, [frame[:800], frame] * 2, covariates=[z[:800], z] * 2)[3],
    ):
        assert_allclose(other.predict_proba(frame, covariates=z), whole.predict_proba(frame, covariates=z), atol=1e-8)
    assert_allclose(whole.predict_proba(lazy, covariates=z).compute(), whole.predict_proba(frame, covariates=z))

    fresh = LatentClassMixture(2, random_state=0)
    for other in clone(fresh).fit_blocks(blocks), clone(fresh).fit(lazy, covariates=z):
        assert (other.categories_, other.families_) == (whole.categories_, whole.families_)
        assert_allclose(other.score(blocks), fresh.fit(frame, covariates=z).score(frame, covariates=z), atol=1e-4)


def test_each_of_many_sets_has_its_own_categories():
    frames = [simulate(200, seed)[0] for seed in range(6)]
    frames[1] = frames[1].replace("red", "pink")
    frames[2] = frames[2].assign(height=None)
    with pytest.warns(UserWarning, match="'height' has no values"):
        models = fastem.fit_many(LatentClassMixture(2, random_state=0), frames)
    assert models[1].categories_["colour"] == ["blue", "green", "pink"] and models[2] is None
    for model, frame in zip(models[3:], frames[3:], strict=True):
        assert_allclose(model.score(frame), clone(model).fit(frame).score(frame), atol=0.05)


def test_the_bootstrap_and_the_test_know_the_tables_columns():
    frame = simulate(600)[0]
    model = LatentClassMixture(2, FAMILIES, random_state=0).fit(frame)
    errors = fastem.bootstrap(model, frame, 200).standard_errors
    chances = model.probabilities_["member"]
    binomial = np.sqrt(chances * (1 - chances) / (540 * model.weights_[:, None]))
    assert_allclose(errors["probabilities['member']"], binomial, rtol=0.3)
    one, two = (fastem.likelihood_ratio_test(LatentClassMixture(k, FAMILIES), frame, 39, 0).p_value for k in (1, 2))
    assert one < 0.03 and two > 0.05


def test_rare_categories_of_few_rows_are_shrunk():
    rng = np.random.default_rng(0)
    codes = (rng.geometric(0.25, (3150, 8)).clip(max=9) + 3 * (np.arange(3150) % 3)[:, None]) % 9
    model, plain = (LatentClassMixture(3, shrinkage=s, random_state=0).fit(codes[:150]) for s in ("auto", 0))
    assert model.shrinkage_ > 0 and model.score(codes[150:]) > plain.score(codes[150:]) + 1


def test_thousands_of_categories_need_no_wide_matrix():
    rng = np.random.default_rng(0)
    classes = np.arange(60_000) % 2
    codes = rng.integers(1500, size=(60_000, 4)) + 1500 * classes[:, None] * [1, 1, 1, 0]
    labels = LatentClassMixture(2, "categorical", random_state=0).fit_predict(codes)
    assert adjusted_rand_score(classes, labels) > 0.99


def test_reports_show_the_users_names_as_text():
    frame = simulate(300)[0].rename(columns={"height": "$^{\n"})
    frame["band"] = pd.cut(frame.calls.astype(float), [-1, 3, 99])
    model = LatentClassMixture(2, random_state=0).fit(frame)
    assert all(text in model.summary() for text in ("colour = red", "band = (-1, 3]", "'$^{\\n: mean'"))
    plt.switch_backend("agg")
    ax = fastem.plot.profiles(model)
    ax.figure.canvas.draw()
    assert ax.get_yticklabels()[1].get_text() == "colour = blue"
    assert_allclose(ax.images[0].get_array()[1], model.probabilities_["colour"][:, 0])
    plt.close("all")


@pytest.mark.parametrize(
    ("column", "family", "words"),
    [
        (np.arange(1000, 1100), "auto", "'extra' looks like an identifier"),
        (np.random.default_rng(0).permutation(100), "auto", "'extra' looks like an identifier"),
        ([f"user{i}" for i in range(100)], "auto", "'extra' looks like an identifier"),
        (pd.date_range("2020", periods=100), "auto", "'extra' holds times"),
        (np.linspace(0, 1, 100), "poisson", "'extra' must hold counts"),
        (["a", "b"] * 50, "gaussian", "'extra' must hold numbers"),
        ([1.5, np.inf] * 50, "auto", "'extra' contains infinity"),
        ([0, 1] * 50, "normal", "families must be"),
    ],
)
def test_a_bad_column_is_refused_by_name(column, family, words):
    model = LatentClassMixture(2, {"extra": family})
    with pytest.raises(ValueError, match=words):
        model.fit(simulate(100)[0].assign(extra=column))
    assert not hasattr(model, "families_")


def test_columns_that_differ_from_the_fits_are_refused():
    frame = simulate(100)[0]
    model = LatentClassMixture(2, random_state=0).fit(frame)
    for X, words in (frame.iloc[:, ::-1], "those of the fit"), (frame.iloc[:, 1:], "5 features"), (frame[:0], "0 rows"):
        with pytest.raises(ValueError, match=words):
            model.predict(X)
    with pytest.raises(ValueError, match="'size', which X does not have"):
        LatentClassMixture(2, {"size": "poisson"}).fit(frame)


def test_a_resample_keeps_each_column_to_its_own_categories_and_missing_cells():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(2, size=300), rng.normal(size=300), rng.integers(3, size=300)]
    X[::7, 2] = np.nan
    model = LatentClassMixture(2, random_state=0).fit(X)
    fitted = model._fitted()
    codes = fitted.resample(model._reader(fitted).rows("a test", X), rng)[0].values
    assert set(codes[:, 0]) == {0, 1} and set(codes[1::7, 1]) == {2, 3, 4} and set(codes[::7, 1]) == {5}
