import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from fastem import GaussianMixture, GaussianMixtureIC, bootstrap, fit_many, many
from tests.helpers import KINDS, assert_same_fit, blobs, same_partition, start


@pytest.mark.parametrize("kind", [*KINDS, "VVE"])
def test_each_fit_equals_its_separate_fit_and_stops_on_its_own(kind):
    X = blobs(6000, 2, 2, gap=4.0)[0]
    datasets = [X[i:][:n] for i, n in enumerate([272, 300, 290, 400, 500, 272, 80, 5000])]
    weights = [np.arange(len(x)) % 3 if i % 2 else None for i, x in enumerate(datasets)]
    estimator = GaussianMixture(**start(X, 2, kind))
    models = fit_many(estimator, datasets, weights)
    for model, x, w in zip(models, datasets, weights, strict=True):
        alone = clone(estimator).fit(x, sample_weight=w)
        assert_same_fit(model, alone, 1e-8)
        assert model.n_iter_ == alone.n_iter_ == len(model.lower_bounds_)
    assert len({model.n_iter_ for model in models}) > 1 and not hasattr(estimator, "means_")


@pytest.mark.parametrize("method", ["race", "kmeans", "k-means++"])
def test_sets_of_unlike_scales_get_their_own_starts_and_floors(method):
    sets = [blobs(200, 2, 2, seed=seed) for seed in range(12)]
    datasets = np.array([x * 10.0 ** (2 * i - 12) for i, (x, _) in enumerate(sets)])
    models = fit_many(GaussianMixture(2, init_params=method, n_init=2, random_state=0), datasets)
    assert all(
        same_partition(model.predict(x), truth) for model, x, (_, truth) in zip(models, datasets, sets, strict=True)
    )


def test_bad_sets_do_not_lose_the_others(capsys):
    good = blobs(100, 2, 2)[0]
    datasets = [
        good,
        good * np.nan,
        good,
        good[:1],
        np.ones((100, 2)),
        "text",
        good,
        good,
        pd.DataFrame(good, columns=["a", "b"]),
    ]
    with pytest.warns(UserWarning, match="4 of 9 fits failed"):
        models = fit_many(GaussianMixture(2, reg_covar=0, random_state=0, verbose=1), datasets)
    assert [i for i, model in enumerate(models) if model is None] == list(models.errors) == [1, 3, 4, 5]
    assert all(words in str(models.errors[i]) for i, words in [(1, "NaN"), (3, "n_samples=1"), (4, "reg_covar")])
    assert list(models[-1].feature_names_in_) == ["a", "b"] and "fit_many" in capsys.readouterr().err
    assert_allclose(
        [model.score(good) for model in models[:3:2]], GaussianMixture(2, reg_covar=0).fit(good).score(good)
    )


def test_bootstrap_intervals_cover_the_truth():
    truth = GaussianMixture.from_parameters(
        [0.35, 0.65], [[0.0], [4.0]], [[[1.0]], [[1.5]]], random_state=np.random.default_rng(0)
    )
    covered = []
    for seed in range(80):
        X = truth.sample(400)[0]
        intervals = bootstrap(GaussianMixture(2, means_init=truth.means_).fit(X), X, 200, random_state=seed).intervals(
            0.9
        )
        covered += [
            (low <= getattr(truth, f"{name}_")) & (getattr(truth, f"{name}_") <= high)
            for name, (low, high) in intervals.items()
        ]
    assert 0.84 < np.concatenate(covered, axis=None).mean() < 0.95


def test_bootstrap_weights_count_as_repeats():
    X = blobs(200, 2, 1)[0]
    model = GaussianMixture(covariance_type="tied", random_state=0).fit(X)
    result = bootstrap(model, X, 2000, sample_weight=np.full(200, 4))
    assert_allclose(result.standard_errors["means"][0], X.std(axis=0) / np.sqrt(800), rtol=0.06)
    relative = bootstrap(model, X, 2000, sample_weight=np.full(200, 0.005))
    assert_allclose(relative.standard_errors["means"][0], X.std(axis=0) / np.sqrt(200), rtol=0.06)


def test_the_bootstrap_takes_the_labels_and_weights_of_the_fit_and_misses_them():
    labels, weights = np.repeat([0, 1], 200), np.full(400, 4)
    X = np.random.default_rng(0).normal(size=(400, 1)) + labels[:, None]
    model = GaussianMixture(2, random_state=0).fit(X, sample_weight=weights, labels=labels)
    for name, others in ("labels", {"sample_weight": weights}), ("sample_weight", {"labels": labels}):
        with pytest.raises(ValueError, match=f"fitted with {name}"):
            bootstrap(model, X, **others)
    errors = bootstrap(model, X, 300, sample_weight=weights, labels=labels).standard_errors
    assert_allclose(errors["means"], 800**-0.5, rtol=0.2)


def test_the_bootstrap_takes_a_search_a_padded_fit_and_a_model_set_by_hand():
    X = blobs(300, 2, 2)[0]
    fitted = GaussianMixture(2, random_state=0).fit(X)
    by_hand = GaussianMixture()
    for name in "weights_", "means_", "covariances_", "precisions_cholesky_":
        setattr(by_hand, name, getattr(fitted, name))
    for model in (
        by_hand,
        GaussianMixtureIC((1, 2, 3), random_state=0).fit(X),
        fit_many(clone(fitted), [X, np.r_[X, X[:50]]] * 2)[0],
        clone(fitted).fit(X).set_params(n_components=5, covariance_type="diag"),
    ):
        errors = bootstrap(model, X, 200, random_state=0).standard_errors
        assert_allclose(errors["weights"], [0.5 / np.sqrt(300)] * 2, rtol=0.2)
    assert by_hand.n_components == 1 and not hasattr(by_hand, "n_iter_")


def test_data_sets_are_converted_a_batch_at_a_time(monkeypatch):
    monkeypatch.setattr(many, "BATCH_VALUES", 2**15)
    datasets = np.random.default_rng(0).integers(100, size=(600, 2000, 2), dtype=np.int8)
    estimator = GaussianMixture(reg_covar=1e-6, init_params="kmeans", n_jobs=1)
    fit_many(estimator, datasets[:4])
    tracemalloc.start()
    fit_many(estimator, datasets)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * datasets.size  # half of their size as floats
