import os

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, wait
from numpy.testing import assert_allclose, assert_array_equal

import fastem
from fastem import GaussianMixture
from fastem.components.gaussian import Gaussian
from tests.helpers import IGNORE_CONVERGENCE, TEXTBOOK, assert_same_fit, blobs, same_partition, start

pytestmark = pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
X = blobs(9000, gap=2.0)[0]
CHUNKS = (1, 0, 4000, 999, 0, 4000), (2, 1)
SETTINGS = dict(**start(X, 3), **TEXTBOOK, reg_covar=1e-6, max_iter=6)


@pytest.fixture(scope="module")
def client():
    options = dict(n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


def test_a_fit_on_workers_equals_the_fit_in_memory(client):
    lazy, w = da.from_array(X, CHUNKS).persist(), np.arange(9000) % 3
    model, want = (
        GaussianMixture(**SETTINGS).fit(lazy, sample_weight=w),
        GaussianMixture(**SETTINGS).fit(X, sample_weight=w),
    )
    assert_same_fit(model, want, 1e-10)
    assert_allclose(model.bic(lazy), want.bic(X))
    for method in "predict", "predict_proba", "score_samples":
        result = getattr(model, method)(lazy)
        assert isinstance(result, da.Array)
        assert_array_equal(result.compute(), getattr(model, method)(X), strict=True)


def test_default_starts_and_other_families(client):
    data, truth = blobs(9000)
    data, truth = np.rint(abs(data) * 10)[truth.argsort()], np.sort(truth)
    for estimator in fastem.PoissonMixture, fastem.BayesianGaussianMixture:
        predicted = estimator(n_components=3, random_state=0).fit_predict(da.from_array(data, CHUNKS))
        assert same_partition(predicted.compute(), truth)


def test_a_bad_block_is_named(client):
    with pytest.raises(ValueError, match="Block 5: X contains NaN"):
        GaussianMixture(**SETTINGS).fit(da.from_array(np.r_[X[:-1], [[0, np.nan, 0]]], CHUNKS))


def test_a_worker_may_end_in_mid_fit(client, monkeypatch):
    want, lazy, m_step, steps = (
        GaussianMixture(**SETTINGS).fit(X),
        (da.from_array(X, 1000) + 0).persist(),
        Gaussian.maximise,
        [],
    )
    wait(lazy)
    victim = next(iter(client.who_has(lazy).values()))[0]

    def ending_a_worker(*arguments):
        steps.append(None)
        if len(steps) == 3:
            client.run(os._exit, 0, workers=[victim], on_error="ignore")
        return m_step(*arguments)

    monkeypatch.setattr(Gaussian, "maximise", ending_a_worker)
    assert_same_fit(GaussianMixture(**SETTINGS).fit(lazy), want, 1e-10)
    assert victim not in client.nthreads()


def test_nothing_gathers_a_dask_array():
    lazy, model = da.from_array(X, 1000), GaussianMixture(**SETTINGS).fit(X)
    for call in (
        model.elbo,
        model.impute,
        lambda x: fastem.plot.density(model, x),
        lambda x: model.fit(x, labels=x[:, 0]),
    ):
        with pytest.raises(ValueError, match="Dask"):
            call(lazy)
