import numpy as np
import pytest
from sklearn import datasets, mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from fastem import BayesianGaussianMixture, GaussianMixture, MultinomialMixture, StudentTMixture
from tests.helpers import ORACLES, blobs, same_partition, table


@pytest.mark.parametrize(("name", "k"), [("faithful", 2), ("iris", 2), ("iris", 3), ("galaxies", 3)])
@pytest.mark.parametrize("seed", range(3))
def test_plain_maximum_likelihood_reaches_the_best_known_optimum(name, k, seed):
    X = table(name)
    model = GaussianMixture(k, shrinkage=0, random_state=seed).fit(X)
    assert abs(ORACLES["best_known"][name][str(k)] - model.score(X) * len(X)) < 0.01


@pytest.mark.parametrize(("name", "agreement"), [("digits", 0.5), ("wine", 0.8), ("breast_cancer", 0.7)])
def test_real_classes_are_found_and_new_rows_predicted_better_than_by_scikit_learn(name, agreement):
    X, truth = getattr(datasets, f"load_{name}")(return_X_y=True)
    rng = np.random.default_rng(0)
    X = X + rng.uniform(-0.5, 0.5, X.shape) if name == "digits" else X  # ties would void the comparison
    train, test = np.split(rng.permutation(len(X)), [len(X) * 4 // 5])
    ours, theirs = (
        kind(truth.max() + 1, random_state=0).fit(X[train]) for kind in (GaussianMixture, mixture.GaussianMixture)
    )
    assert adjusted_rand_score(truth, ours.predict(X)) > agreement
    assert ours.score(X[test]) > theirs.score(X[test])


@pytest.mark.parametrize("estimator", [GaussianMixture, BayesianGaussianMixture])
def test_two_plain_clusters_in_many_columns_are_found(estimator):
    rng = np.random.default_rng(1)
    truth, X = rng.random(20_000) < 0.3, rng.normal(size=(20_000, 40))
    X[:, 5] += 4 * truth
    assert adjusted_rand_score(truth, estimator(n_components=2, random_state=0).fit_predict(X)) > 0.85


def test_a_thousand_clusters_of_unlike_sizes_are_found_through_groups():
    rng = np.random.default_rng(0)
    centres = 8 * rng.normal(size=(1000, 8))
    truth = rng.choice(1000, 60_000, p=rng.dirichlet(np.full(1000, 10)))
    X = centres[truth] + rng.normal(size=(len(truth), 8))
    model = GaussianMixture(1000, covariance_type="spherical", random_state=0)
    assert adjusted_rand_score(truth, model.fit_predict(X)) > 0.995


@pytest.mark.parametrize("estimator", [GaussianMixture, BayesianGaussianMixture, StudentTMixture])
def test_wide_full_covariances_find_their_clusters_from_a_tied_race(estimator):
    X, truth = blobs(1600, 256, 8, gap=3.0)
    model = estimator(n_components=8, random_state=0).fit(X)
    assert same_partition(model.predict(X), truth)
    assert not np.allclose(model.covariances_[0], model.covariances_[1])


def test_overlapping_clusters_give_no_slivers():
    rng = np.random.default_rng(1)
    sets = [rng.normal(size=(200, 2)) + np.outer(rng.random(200) < 0.6, [2.5, 0]) for _ in range(60)]
    assert sum(GaussianMixture(2, random_state=0).fit(X).weights_.min() < 0.1 for X in sets) <= 2


def test_documents_of_unequal_lengths_are_sorted_by_topic():
    rng, truth = np.random.default_rng(5), np.arange(1200) % 4
    words = np.exp(0.8 * rng.normal(size=(4, 3000))) / np.arange(10, 3010)
    X = rng.multinomial(rng.lognormal(3.8, 1, 1200).astype(int) + 5, (words / words.sum(axis=1, keepdims=True))[truth])
    assert adjusted_rand_score(truth, MultinomialMixture(4, random_state=0).fit_predict(X)) > 0.8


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


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("n", "d", "rare", "rows"), [(3000, 2, 3, 8), (200_000, 10, 8, 40)])
def test_several_rare_clusters_are_all_found(seed, n, d, rare, rows):
    rng = np.random.default_rng(seed)
    truth = np.r_[rng.integers(3, size=n), np.arange(3, 3 + rare).repeat(rows)]
    centres = 20 * rng.permutation(np.c_[np.arange(16) // 4, np.arange(16) % 4]) @ np.eye(2, d)
    X = centres[truth] + rng.normal(size=(len(truth), d))
    assert same_partition(GaussianMixture(3 + rare, random_state=seed).fit_predict(X), truth)


def test_a_rare_labelled_class_reaches_the_sample():
    X, truth = blobs(100_000, 2, 3)
    truth[np.flatnonzero(truth == 0)[-12:]] = 3  # nothing but its labels sets it apart
    means = GaussianMixture(4, random_state=0).fit(X, labels=truth).means_
    np.testing.assert_allclose(means, [X[truth == k].mean(axis=0) for k in range(4)], atol=1e-9)


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_hundreds_of_separate_clusters_are_all_found(kind):
    truth = np.arange(30_000) % 300
    X = 14.0 * np.c_[truth // 18, truth % 18] + np.random.default_rng(0).normal(size=(30_000, 2))
    assert same_partition(GaussianMixture(300, covariance_type=kind, random_state=0).fit_predict(X), truth)


@pytest.mark.parametrize(("seed", "d", "gap"), [(0, 8, 2), (1, 16, 2), (2, 4, 1.7)])
def test_the_default_stop_is_not_fooled_by_a_plateau(seed, d, gap):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150_000, d))
    X[:, 0] += gap * (rng.random(150_000) < 0.3)
    model = GaussianMixture(2, random_state=0).fit(X)
    stopped = model.score(X)
    assert 150_000 * (model.set_params(warm_start=True, tol=1e-11).fit(X).score(X) - stopped) < 0.5


def test_the_work_of_the_race_is_reported(capsys):
    X = blobs(40_000)[0]
    model = GaussianMixture(3, verbose=2, random_state=0).fit(X)
    assert "start, larger sample" in capsys.readouterr().out
    assert 0 < model.start_passes_ < 20 and f"{model.start_passes_:.1f} more iterations" in model.summary()
    assert GaussianMixture(3, init_params="kmeans", shrinkage=0).fit(X).start_passes_ == 0


def test_a_fit_that_uses_every_component_beats_one_with_an_empty_component():
    X = np.repeat([[0.0], [1.0], [5.0]], [300, 200, 1], axis=0)
    settings = dict(n_components=3, init_params="random_from_data", covariance_type="tied", reg_covar=0.5)
    with pytest.warns(ConvergenceWarning, match="empty"):
        GaussianMixture(**settings, random_state=0).fit(X)
    assert GaussianMixture(**settings, n_init=400, random_state=0).fit(X).weights_.all()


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
