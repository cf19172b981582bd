import copy
import inspect
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture
from sklearn.datasets import load_sample_image
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastem
from fastem import GaussianMixture
from tests.helpers import IGNORE_CONVERGENCE, KINDS, TEXTBOOK, assert_same_fit, blobs, same_partition, start

X, LABELS = blobs(gap=3.0)
METHODS = ("race", "kmeans", "k-means++", "random", "random_from_data")


@pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("photo", [False, True])
def test_plain_steps_equal_scikit_learns(kind, photo):
    data = (
        np.random.default_rng(0).permutation(load_sample_image("china.jpg").reshape(-1, 3))[:30_000] / 64
        if photo
        else X
    )
    settings = dict(**start(data, 4, kind), reg_covar=1e-3, tol=1e-3)
    ours, theirs = (
        GaussianMixture(**settings, accelerate=False).fit(data),
        mixture.GaussianMixture(**settings).fit(data),
    )
    for name in [name for name in vars(theirs) if name.endswith("_")]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-9, atol=1e-9, err_msg=name)
    for method in "predict", "predict_proba", "score_samples", "score", "bic", "aic":
        assert_allclose(getattr(ours, method)(data), getattr(theirs, method)(data), rtol=1e-9, atol=1e-9)
    plain = ours.to_sklearn()
    assert type(plain) is mixture.GaussianMixture and isinstance(ours, mixture.GaussianMixture)
    assert_allclose(plain.score_samples(data), ours.score_samples(data), atol=1e-9)


@pytest.mark.parametrize("name", ["GaussianMixture", "BayesianGaussianMixture"])
def test_every_parameter_of_scikit_learns_exists(name):
    assert (
        inspect.signature(getattr(mixture, name)).parameters.keys()
        <= inspect.signature(getattr(fastem, name)).parameters.keys()
    )


@pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
@parametrize_with_checks(
    [
        GaussianMixture(),
        fastem.BayesianGaussianMixture(),
        fastem.StudentTMixture(),
        fastem.FactorMixture(),
        fastem.LatentClassMixture(),
        fastem.GaussianMixtureIC((1, 2), covariance_types=("EII", "VII")),
    ],
    expected_failed_checks=lambda estimator: (
        {"check_sample_weight_equivalence_on_dense_data": "the order of components follows the starts"}
        if hasattr(estimator, "criterion")
        else {}
    ),
)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def memory_mapped(data, folder):
    np.save(folder / "x.npy", data)
    return np.load(folder / "x.npy", mmap_mode="r")


FORMS = {
    "list": lambda x, _: x.tolist(),
    "fortran": lambda x, _: np.asfortranarray(x),
    "strided": lambda x, _: x.repeat(2, axis=0).repeat(2, axis=1)[::2, ::2],
    "reversed": lambda x, _: x[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda x, _: x.astype(">f8"),
    "unaligned": lambda x, _: np.frombuffer(b"\0" + x.tobytes(), offset=1).reshape(x.shape),
    "int16": lambda x, _: x.astype("int16"),
    "float16": lambda x, _: x.astype("float16"),
    "object": lambda x, _: x.astype(object),
    "masked": lambda x, _: np.ma.array(x),
    "mapped": memory_mapped,
    "pandas": lambda x, _: pd.DataFrame(x, columns=list("abc")).astype({"a": "Int64"}),
    "polars": lambda x, _: pl.DataFrame(x, schema=list("abc")),
}


@pytest.mark.parametrize("form", FORMS)
def test_data_as_users_hold_it_gives_the_same_fit(form, tmp_path):
    clean = np.rint(50 * X)
    held = FORMS[form](clean.copy(), tmp_path)
    model, want = GaussianMixture(3, random_state=0).fit(held), GaussianMixture(3, random_state=0).fit(clean)
    assert_same_fit(model, want, 0)
    assert_array_equal(model.score_samples(held), want.score_samples(clean))
    assert_array_equal(np.asarray(held, float), clean)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("order", "CF")
def test_memory_grows_neither_with_a_copy_nor_with_rows_times_components(dtype, order):
    data = np.asarray(blobs(1_000_000, 8, 4)[0], dtype, order=order)[:, ::-1]
    model = GaussianMixture(4, random_state=0).fit(data[:50_000])
    tracemalloc.start()
    model.fit(data).score(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.8 * data.nbytes and model.means_.dtype == dtype


def spoilt(value):
    data = X.copy()
    data[5, 1] = value
    return data


@pytest.mark.parametrize(
    ("data", "options", "settings", "words"),
    [
        (spoilt(np.nan), {}, {}, "NaN"),
        (np.ma.masked_equal(spoilt(7), 7), {}, {}, "NaN"),
        (spoilt(-np.inf), {}, {}, "infinity"),
        (X[:, 0], {}, {}, "2D"),
        (X[:2, :2], {}, {}, "n_components=3"),
        (X.astype("datetime64[s]"), {}, {}, "times"),
        (X, {"sample_weight": -np.ones(600)}, {}, "negative"),
        (X, {"sample_weight": np.ones(5)}, {}, "shape"),
        (X, {"sample_weight": np.full(600, np.nan)}, {}, "NaN"),
        (X, {"sample_weight": np.arange(600) < 2}, {}, "zero weight"),
        (X, {"labels": np.full(600, 3)}, {}, "labels"),
        (X[:, :2], {}, {"means_init": np.zeros((3, 3))}, "means_init"),
        (X, {}, {"covariance_type": "round"}, "covariance_type"),
        (X, {}, {"n_jobs": 0}, "n_jobs"),
        (X, {}, {"fixed": "means"}, "fixed"),
        (X, {}, {"fixed": ("means",)}, "means_init"),
        (X, {}, {"warm_start": True, "n_components": 2}, "warm_start"),
        (np.ones((9, 2)), {}, {"reg_covar": 0}, "reg_covar"),
        (np.zeros((4, 100_000)), {}, {}, "limit"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_as_it_was(data, options, settings, words):
    model = GaussianMixture(3, random_state=0).fit(X).set_params(**settings)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=words):
        model.fit(data, **options)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n", [600, 9000])
def test_rows_of_zero_weight_are_as_good_as_absent(method, n):
    data = blobs(n, gap=6.0)[0]
    settings = dict(n_components=3, init_params=method, random_state=0)
    weighted = GaussianMixture(**settings).fit(
        np.r_[data[:300] + 1e9, data], sample_weight=np.r_[np.zeros(300), np.ones(n)]
    )
    assert_same_fit(weighted, GaussianMixture(**settings).fit(data), 1e-6)


@pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
@pytest.mark.parametrize("n", [500, 3000, 9000])
def test_the_default_floor_treats_weights_as_repeats(n):
    data, w = blobs(n, gap=2.0)[0], np.random.default_rng(0).integers(0, 5, n)
    settings = dict(**start(data, 3), **TEXTBOOK, max_iter=3)
    weighted, repeated = (
        GaussianMixture(**settings).fit(data, sample_weight=w),
        GaussianMixture(**settings).fit(data.repeat(w, axis=0)),
    )
    assert_same_fit(weighted, repeated, 1e-11)


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_the_scale_of_the_weights_does_not_matter(scale):
    data, w = X.astype("float32"), np.random.default_rng(0).random(600)
    assert_same_fit(
        *(GaussianMixture(**start(X, 3), tol=1e-5).fit(data, sample_weight=w * s) for s in (1, scale)), 1e-4
    )


def test_a_warm_start_continues_the_same_steps():
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        whole = GaussianMixture(**start(X, 3), **TEXTBOOK, max_iter=6).fit(X)
        halves = GaussianMixture(**start(X, 3), **TEXTBOOK, max_iter=3, warm_start=True).fit(X).fit(X)
    assert_same_fit(halves, whole, 1e-12)


@pytest.mark.parametrize("root", ["upper", "lower"])
def test_attributes_set_by_hand_are_enough_to_predict(root):
    fitted, model = GaussianMixture(3, random_state=0).fit(X), GaussianMixture(3)
    with pytest.raises(NotFittedError):
        model.predict(X)
    model.weights_, model.means_, model.covariances_ = (
        list(fitted.weights_),
        fitted.means_.copy("F"),
        fitted.covariances_,
    )
    model.precisions_cholesky_ = (
        fitted.precisions_cholesky_ if root == "upper" else np.linalg.cholesky(fitted.precisions_)
    )
    assert_allclose(model.score_samples(X), fitted.score_samples(X))
    assert model.sample(7)[0].shape == (7, 3)
    model.score_samples(X)
    model.means_ += 1  # in place
    assert_allclose(model.score_samples(X + 1), fitted.score_samples(X))


@pytest.mark.parametrize("kind", [*KINDS, "EEV"])
@pytest.mark.parametrize(
    "fixed", [("weights",), ("means",), ("covariances",), ("weights", "means", "covariances")], ids=str
)
def test_fixed_parameters_stay_and_are_not_counted(kind, fixed):
    settings = start(X, 3, kind)
    model, free = GaussianMixture(**settings, fixed=fixed).fit(X), GaussianMixture(**settings).fit(X)
    sizes = {"weights": 2, "means": 9, "covariances": free._n_parameters() - 11}
    for name, initial in ("weights", "weights_init"), ("means", "means_init"), ("covariances", "precisions_init"):
        assert np.allclose(getattr(model, f"{name}_"), settings[initial], rtol=1e-12) == (name in fixed)
    assert_allclose(
        model.aic(X) + 1200 * model.score(X), 2 * sum(size for name, size in sizes.items() if name not in fixed)
    )


def test_the_covariance_is_taken_about_a_fixed_mean():
    model = GaussianMixture(means_init=[[1, 2, 3]], fixed=("means",), reg_covar=0).fit(X)
    assert_allclose(model.covariances_[0], (X - [1, 2, 3]).T @ (X - [1, 2, 3]) / 600)


def test_with_every_label_known_the_fit_is_each_class_alone():
    model = GaussianMixture(3, reg_covar=0).fit(X, labels=LABELS)
    assert_allclose(model.covariances_, [np.cov(X[k == LABELS].T, bias=True) for k in range(3)])
    assert_same_fit(GaussianMixture(3, random_state=0).fit(X, LABELS), GaussianMixture(3, random_state=0).fit(X), 0)


def test_pipelines_searches_and_pickles():
    data, truth = blobs()
    search = GridSearchCV(
        make_pipeline(StandardScaler(), GaussianMixture(random_state=0)), {"gaussianmixture__n_components": [1, 3]}
    )
    assert same_partition(pickle.loads(pickle.dumps(copy.deepcopy(search.fit(data)))).predict(data), truth)


def test_progress_is_silent_unless_asked_for(capsys):
    GaussianMixture(**start(X, 3)).fit(X)
    assert capsys.readouterr() == ("", "")
    GaussianMixture(**start(X, 3), verbose=2, verbose_interval=2).fit(X)
    printed = capsys.readouterr()
    assert "iteration 2:" in printed.out and "iteration 3:" not in printed.out and "GaussianMixture" in printed.err


def test_the_summary_gives_the_criteria_and_keeps_names_as_text():
    frame = pd.DataFrame(X, columns=["$a$", "two\nlines", "{c}"])
    model = GaussianMixture(3, random_state=0, tol=1e-12).fit(frame)
    text = model.summary()
    assert (
        f"BIC {model.bic(frame):.2f}" in text
        and "Converged" in text
        and all(name in text for name in ("$a$", r"two\nlines", "{c}"))
    )
