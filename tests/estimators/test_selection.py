import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from fastem import GaussianMixture, GaussianMixtureIC
from tests.helpers import ORACLES, blobs, same_partition, table


@pytest.mark.parametrize("name", ORACLES["selection"])
def test_the_winner_matches_or_beats_mclust(name):
    X = table(name)
    search = GaussianMixtureIC(random_state=0).fit(X)
    results = pd.DataFrame(search.results_)
    assert search.bic(X) < -ORACLES["selection"][name]["bic"] + 1e-3
    assert len(results) == 9 * (14 if X.shape[1] > 1 else 2) and results.bic.idxmin() == search.best_index_
    for criterion in "bic", "aic", "icl":
        assert_allclose(results[criterion][search.best_index_], getattr(search, criterion)(X))


@pytest.mark.parametrize("criterion", ["bic", "icl"])
@pytest.mark.parametrize("n", [400, 12_000])
def test_the_true_number_is_found_with_weights_gaps_and_float32(criterion, n):
    X, truth = blobs(n, 3, 3)
    X = np.r_[X, X[:50] + 1e3].astype("float32")
    X[::9, 0] = np.nan
    search = GaussianMixtureIC(
        range(1, 6), covariance_types=["full", "EII"], criterion=criterion, missing="marginalize", random_state=0
    )
    assert same_partition(search.fit_predict(X, sample_weight=np.arange(n + 50) < n)[:n], truth)


def test_a_degenerate_cell_is_marked_and_never_wins():
    X = np.r_[np.random.default_rng(0).normal(size=12), [9.0] * 3][:, None]
    search = GaussianMixtureIC([1, 2, 40], random_state=0).fit(X)
    results = pd.DataFrame(search.results_).set_index(["covariance_type", "n_components"])
    assert results.degenerate.tolist() == [False, False, True, False, True, True]
    assert results.bic.isna().equals(results.degenerate) and "E, 2" in search.summary()
    with pytest.raises(ValueError, match="degenerate"):
        search.set_params(n_components=2, covariance_types="V").fit(X)
    assert search.best_estimator_.covariance_type == "E"


@pytest.mark.parametrize("name", ["iris", "faithful"])
def test_no_cell_is_far_worse_than_the_same_model_fitted_alone(name):
    X = table(name)
    cells = pd.DataFrame(GaussianMixtureIC(range(1, 5), random_state=1).fit(X).results_).dropna()
    alone = [
        GaussianMixture(k, covariance_type=code, random_state=0).fit(X).bic(X)
        for k, code in zip(cells.n_components, cells.covariance_type, strict=True)
    ]
    assert len(cells) > 50 and (cells.bic - alone).max() < 10


def test_a_search_shrinks_a_cell_only_if_it_overfits_beyond_the_usual():
    X = blobs(120, 20, 3)[0]
    for kind, setting, shrinks in ("VVV", "auto", True), ("VVV", 0, False), ("VVI", "auto", False), ("VVI", 5, True):
        search = GaussianMixtureIC(3, covariance_types=kind, shrinkage=setting, random_state=0).fit(X)
        assert (search.best_estimator_.shrinkage_ > 0) == shrinks
        assert_allclose(search.results_["bic"], search.bic(X))


@pytest.mark.parametrize(("n", "d"), [(200, 2), (120, 12)])
def test_a_loop_over_bic_is_not_lured_by_small_components(n, d):
    X = blobs(n, d, 3, gap=60.0)[0]
    assert np.argmin([GaussianMixture(k, random_state=0).fit(X).bic(X) for k in range(1, 16)]) == 2


@pytest.mark.parametrize("criterion", ["bic", "aic", "icl"])
def test_skipping_cells_keeps_the_winner_and_skips_only_losers(criterion, monkeypatch):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(900, 12)) + 6 * np.eye(12)[np.arange(900) % 3]) @ rng.normal(size=(12, 12))
    whole = GaussianMixtureIC(range(1, 6), criterion=criterion, random_state=0).fit(X)
    monkeypatch.setattr("fastem.search.WIDE", 12)
    pruned = clone(whole).fit(X)
    skipped = pruned.results_["skipped"]
    assert not whole.results_["skipped"].any() and np.isnan(pruned.results_["bic"][skipped]).all()
    if criterion != "aic":  # which charges so little that it tells few cells apart
        assert skipped.sum() >= 5 and pruned.best_index_ == whole.best_index_
    assert not (whole.results_[criterion][skipped] < getattr(pruned, criterion)(X)).any()


def test_wide_data_skip_most_cells_with_matrices():
    X, truth = blobs(1500, 100, 3)
    search = GaussianMixtureIC(range(1, 6), random_state=0).fit(X)
    assert search.results_["skipped"].sum() > 20 and same_partition(search.predict(X), truth)
