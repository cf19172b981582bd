import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from fastem import GaussianMixture
from tests.helpers import ORACLES, blobs, same_partition, table


@pytest.mark.parametrize(
    ("name", "k"), [("faithful", 3), ("faithful", 4), ("iris", 3), ("galaxies", 3), ("galaxies", 4)]
)
def test_the_default_reaches_the_best_known_optimum(name, k):
    X = table(name)
    gaps = [
        ORACLES["best_known"][name][str(k)] - GaussianMixture(k, random_state=seed).fit(X).score(X) * len(X)
        for seed in range(5)
    ]
    assert np.median(gaps) < 1


@pytest.mark.parametrize("seed", range(3))
def test_long_thin_clusters_are_not_cut_across(seed):
    truth = np.arange(1000) % 2
    X = np.random.default_rng(seed).normal(size=(1000, 2)) * [200, 1] + np.c_[0 * truth, 10 * truth]
    assert same_partition(GaussianMixture(2, random_state=seed).fit_predict(X), truth)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("distance", [12, 1000])
def test_a_small_cluster_survives_the_subsampling(seed, distance):
    X, truth = blobs(300_000, 3, 3, seed=seed)
    small = (
        X[truth == 1].mean(axis=0)
        + distance * np.array([0.7, 0.7, -0.2])
        + 0.3 * np.random.default_rng(0).normal(size=(25, 3))
    )
    assert same_partition(GaussianMixture(4, random_state=seed).fit_predict(np.r_[X, small]), np.r_[truth, [3] * 25])


def test_many_separate_clusters_are_all_found():
    truth = np.arange(20_000) % 36
    X = 12.0 * np.c_[truth // 6, truth % 6] + np.random.default_rng(0).normal(size=(20_000, 2))
    assert same_partition(GaussianMixture(36, random_state=0).fit_predict(X), truth)


def test_a_sound_fit_beats_a_likelier_spike():
    X = np.r_[np.random.default_rng(0).normal(size=(400, 1)), np.full((12, 1), 0.5)]
    with pytest.warns(ConvergenceWarning, match="collapsed"):
        spike = GaussianMixture(2, means_init=[[0.5], [2]], precisions_init=[[[1e6]], [[0.2]]]).fit(X)
    sound = GaussianMixture(2, n_init=3, random_state=0).fit(X)
    assert sound.covariances_.min() > 1e-3 and sound.score(X) < spike.score(X)


@pytest.mark.parametrize("method", ["race", "kmeans", "random"])
def test_more_starts_never_give_a_worse_fit(method):
    X = np.random.default_rng(0).uniform(size=(400, 6))
    bounds = np.array(
        [
            [GaussianMixture(4, n_init=n, init_params=method, random_state=seed).fit(X).lower_bound_ for n in (1, 2, 5)]
            for seed in range(4)
        ]
    )
    assert np.diff(bounds).min() >= 0 and np.diff(bounds).max() > 1e-4


@pytest.mark.parametrize("method", ["k-means++", "random_from_data"])
def test_seeding_methods_start_on_rows(method):
    X = blobs()[0]
    means = GaussianMixture(3, init_params=method, max_iter=0, random_state=0).fit(X).means_
    assert (means[:, None] == X).all(axis=2).sum() == 3


def test_wide_data_are_clustered_along_their_principal_directions():
    truth = np.arange(2200) % 3
    X = np.random.default_rng(0).normal(size=(2200, 2000)) + 0.5 * truth[:, None]
    assert same_partition(GaussianMixture(3, covariance_type="diag", random_state=0).fit_predict(X), truth)
