import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastem
from fastem import GaussianMixture
from tests.helpers import blobs, same_partition


def streamed(model, X, first, size):
    for batch in np.split(X, range(first, len(X), size)):
        model.partial_fit(batch)
    return model


@pytest.mark.parametrize("size", [7, 200, 6000])
@pytest.mark.parametrize("seed", range(3))
def test_a_stream_recovers_from_a_first_batch_that_lacks_a_cluster(size, seed):
    X, truth = blobs(6000, 2, 4, seed=seed)
    order = np.r_[np.flatnonzero(truth < 2)[:10], np.arange(6000)]
    model = streamed(GaussianMixture(4, random_state=0), X[order], 10, size)
    assert same_partition(model.predict(X), truth)
    assert model.n_samples_seen_ == 6010 and not hasattr(model, "first_rows_")


def test_small_batches_do_not_starve_a_rare_component():
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 8000, p=[0.6, 0.39, 0.01])
    X = rng.normal(size=(8000, 5)) + 8 * truth[:, None]
    model = streamed(GaussianMixture(3, random_state=0), X, 3000, 2)
    assert_allclose(np.sort(model.weights_), [0.01, 0.39, 0.6], rtol=0.25)
    assert model.score(X) > GaussianMixture(3, random_state=0).fit(X).score(X) - 0.005


def test_components_keep_their_numbers_when_a_stream_starts_again():
    X = blobs(3000, 3, 4)[0]
    model = GaussianMixture(4, warm_start=True, random_state=np.random.default_rng(0)).partial_fit(X[:100])
    early = model.predict(X)
    assert_array_equal(streamed(model, X[100:], 50, 50).predict(X), early)


def test_shrinkage_fades_as_rows_arrive():
    X = blobs(30_000, 3, 1)[0]
    model = streamed(GaussianMixture(shrinkage=3000), X, 3000, 1000)
    correlations = [c[0, 1] / np.sqrt(c[0, 0] * c[1, 1]) for c in (model.covariances_[0], np.cov(X.T))]
    assert_allclose(correlations[0], correlations[1] * 30_000 / 33_000, atol=0.015)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_young_stream_continues_from_a_file(form, tmp_path):
    X = form(np.random.default_rng(0).poisson([[1, 9, 2], [8, 1, 3]] * 100))
    model = fastem.PoissonMixture(2, random_state=0).partial_fit(X[:10])
    fastem.save(model, tmp_path / "model")
    assert_array_equal(fastem.load(tmp_path / "model").partial_fit(X[10:]).means_, model.partial_fit(X[10:]).means_)
    assert not hasattr(model.fit(X), "first_rows_")
