import copy
import json
import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import fastem
from examples.gamma_family import Gamma
from tests.helpers import DATA, IGNORE_CONVERGENCE, table

pytestmark = pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
FAITHFUL = pd.DataFrame(table("faithful"), columns=["éruption\0", '"wait"\n'])


SINCE_VERSION_2 = {"factors", "noise", "classes"}


def cases():
    counts = FAITHFUL.round()
    return {
        "factors": (fastem.FactorMixture(2, random_state=0), FAITHFUL),
        "classes": (fastem.LatentClassMixture(2, {0: "categorical"}, random_state=0), counts),
        "noise": (fastem.GaussianMixture(2, noise=True, random_state=0), FAITHFUL),
        "gaussian": (
            fastem.GaussianMixture(2, means_init=FAITHFUL[:2], fixed=("means",), random_state=np.random.RandomState(0)),
            FAITHFUL,
        ),
        "bayesian": (fastem.BayesianGaussianMixture(n_components=3, random_state=np.random.default_rng(0)), FAITHFUL),
        "student": (
            fastem.StudentTMixture(np.int64(2), covariance_type="tied", random_state=0),
            FAITHFUL.astype("float32"),
        ),
        "selection": (fastem.GaussianMixtureIC((1, 2), covariance_types=["VEV", "EII"], random_state=0), FAITHFUL),
        "poisson": (fastem.PoissonMixture(2, random_state=0), counts),
        "bernoulli": (fastem.BernoulliMixture(2, random_state=0), counts > counts.mean()),
        "multinomial": (fastem.MultinomialMixture(2, random_state=0), counts),
        "gamma": (fastem.Mixture(Gamma(), 2, random_state=0), FAITHFUL),
    }


@pytest.mark.parametrize("name", cases())
def test_a_loaded_model_predicts_and_continues_bit_for_bit(name, tmp_path):
    model, X = cases()[name]
    fastem.save(model.fit(X), tmp_path / "model")
    loaded = fastem.load(tmp_path / "model", family=Gamma())
    assert vars(loaded).keys() == vars(model).keys() and os.listdir(tmp_path) == ["model"]
    if name != "noise":
        assert_equal(*([np.asarray(part) for part in each.sample(5)] for each in (loaded, model)))
    for _ in range(2):
        assert_array_equal(loaded.predict_proba(X), model.predict_proba(X), strict=True)
        for each in model, loaded:
            getattr(each, "best_estimator_", each).set_params(warm_start=True).fit(X[:200])


@pytest.mark.parametrize(
    ("name", "version"), [(name, v) for name in cases() for v in (1, 2) if v > 1 or name not in SINCE_VERSION_2]
)
def test_files_of_every_format_still_open_and_continue(name, version):
    model, X = fastem.load(DATA / "saved" / f"{name}.v{version}.npz", family=Gamma()), cases()[name][1]
    score = json.loads((DATA / "saved" / f"scores.v{version}.json").read_text())[name]
    assert_allclose(model.score(X), score, rtol=1e-6)
    assert list(model.feature_names_in_) == list(X.columns) and "components" in model.summary()
    fit = getattr(model, "best_estimator_", model)
    if name != "bayesian":
        assert model.shrinkage == fit.shrinkage == fit.shrinkage_ == {1: 0, 2: 3}[version]
    if name not in ("bayesian", "classes"):
        assert_allclose(copy.deepcopy(fit).partial_fit(X).score(X), score, rtol=1e-2)
    assert_allclose(fit.set_params(warm_start=True).fit(X).score(X), score, rtol=1e-3)


def test_a_saved_regression_still_opens_and_continues():
    model = fastem.load(DATA / "saved" / "regression.v2.npz")
    X, y = FAITHFUL.iloc[:, :1], FAITHFUL.iloc[:, 1]
    score = json.loads((DATA / "saved" / "scores.v2.json").read_text())["regression"]
    assert_allclose(model.score(X, y, covariates=X), score, rtol=1e-9)
    assert_allclose(model.set_params(warm_start=True).fit(X, y, covariates=X).score(X, y, covariates=X), score, 1e-4)


def test_bad_files_are_refused_clearly(tmp_path):
    good, path = (DATA / "saved" / "gaussian.v1.npz").read_bytes(), tmp_path / "model.npz"
    for content in b"", b"text", good[:200], good[:-30], good[:300] + b"xx" + good[302:]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated or damaged"):
            fastem.load(path)
    for arrays, words in (
        ({"x": [1]}, "not a saved"),
        ({"header": b'{"format": "fastem", "version": 99}'}, "version 99"),
    ):
        np.savez(path, **arrays)
        with pytest.raises(ValueError, match=words):
            fastem.load(path)
    with pytest.raises(ValueError, match="family=Gamma"):
        fastem.load(DATA / "saved" / "gamma.v1.npz")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "model").write_text("old")
    monkeypatch.setattr(os, "fsync", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fastem.save(fastem.GaussianMixture(), path)
    assert path.read_text() == "old" and os.listdir(tmp_path) == ["model"]


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_a_replaced_file_keeps_its_permissions(tmp_path):
    (path := tmp_path / "model").touch(0o600)
    fastem.save(fastem.GaussianMixture(), path)
    assert path.stat().st_mode & 0o777 == 0o600 and path.stat().st_size
