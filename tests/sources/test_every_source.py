"""The same rows give the same results from every kind of source, and a source that changes is refused."""

import itertools

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose
from scipy import sparse

import fastem
from examples.gamma_family import Gamma
from fastem import GaussianMixture
from fastem.sources import blocks, distributed
from fastem.sources.validation import InputRules
from tests.helpers import assert_same_fit, blobs, start

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names", "ignore:X has feature names")
X = blobs(700, gap=4.0)[0]


def mapped(x, folder, dtype):
    stored = np.memmap(folder / "x", dtype, "w+", shape=x.shape)
    stored[:] = x
    return stored


def lazy_frame(x):
    """Its second partition is empty, and no partition's length is known."""
    frame = pd.DataFrame(np.r_[x[:300], x[:300], x[300:]], columns=list("abc"))
    lazy = dd.from_pandas(frame.assign(part=np.arange(len(frame)) // 300), chunksize=300)
    return lazy[lazy.part != 1][list("abc")]


SOURCES = {
    "hdf5": lambda x, folder: pytest.importorskip("h5py").File(folder / "x.h5", "w").create_dataset("x", data=x),
    "zarr": lambda x, _: zarr.array(x, chunks=(90, 2)),
    "mapped": lambda x, folder: mapped(x, folder, "<f8"),
    "big-endian file": lambda x, folder: mapped(x, folder, ">f8"),
    "dask": lambda x, _: da.from_array(x, (130, 2)),
    "dask frame": lambda x, _: lazy_frame(x),
    "dask of unknown chunks": lambda x, _: lazy_frame(x).values,
    "xarray": lambda x, _: xr.DataArray(x),
    "lazy xarray": lambda x, _: xr.DataArray(x).chunk(200),
    "masked rows": lambda x, _: list(np.ma.array(np.nan_to_num(x, nan=999), mask=np.isnan(x))),
    "nullable frame": lambda x, _: pd.DataFrame(x).astype("Float64"),
    "polars": lambda x, _: pl.DataFrame(x).fill_nan(None),
}
MODELS = {
    "missing": (
        GaussianMixture(3, missing="marginalize"),
        lambda x, rng: np.where(rng.random(x.shape) < 0.2, np.nan, x),
    ),
    "bayesian": (fastem.BayesianGaussianMixture(n_components=3), lambda x, _: x),
    "student": (fastem.StudentTMixture(3), lambda x, _: x),
    "poisson": (fastem.PoissonMixture(3), lambda x, _: np.rint(abs(3 * x))),
    "gamma": (fastem.Mixture(Gamma(), 3), lambda x, _: np.exp(x / 3)),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", MODELS)
def test_each_row_gets_the_same_result(source, name, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 500)
    model, prepare = MODELS[name]
    data = prepare(X, np.random.default_rng(0))
    stored = SOURCES[source](data, tmp_path)
    model.set_params(random_state=0).fit(data)
    for method in "predict", "predict_proba", "score_samples", "score":
        assert_allclose(np.asarray(getattr(model, method)(stored)), getattr(model, method)(data), atol=1e-9)


@pytest.mark.parametrize("source", ["dask frame", "dask of unknown chunks", "lazy xarray"])
@pytest.mark.parametrize("weights", ["scalar", "array", "series"])
def test_dask_takes_weights_in_any_form(source, weights):
    counts = np.full(700, 2.0) if weights == "scalar" else np.arange(700.0) % 3
    given = {"scalar": 2, "array": counts, "series": lazy_frame(np.c_[counts, counts, counts])["a"]}[weights]
    settings = dict(**start(X, 3), reg_covar=1e-6, tol=1e-2)
    model = GaussianMixture(**settings).fit(SOURCES[source](X, None), sample_weight=given)
    assert_same_fit(model, GaussianMixture(**settings).fit(X, sample_weight=counts))
    assert model.n_samples_seen_ == counts.sum() and hasattr(model, "feature_names_in_") == (source == "dask frame")


def test_xarray_in_memory_is_in_memory():
    model = GaussianMixture(3, random_state=0).fit(xr.DataArray(X), labels=np.arange(700) % 3)
    assert_allclose(model.elbo(xr.DataArray(X)), model.elbo(X))


def test_blocks_are_bounded_whatever_the_chunks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 300)
    for chunks, rows in ((700, 1), 100), ((30, 3), 90):
        assert max(len(x) for x, _ in blocks.Slices(zarr.array(X, chunks=chunks), {})) == rows


def test_dask_results_are_combined_on_the_workers_in_order(monkeypatch):
    source = distributed.DaskBlocks(da.from_array(X, (7, 3)), {}, InputRules())
    monkeypatch.setattr(dask, "compute", None)  # which would gather every block's
    assert source.reduce(lambda rows: [rows.index], list.__add__) == list(range(100))


def test_the_criteria_take_the_blocks_that_were_fitted():
    counts = np.arange(700) % 3

    class Files:
        def __iter__(self):
            return iter([(X[:200], counts[:200]), (X[200:], counts[200:])])

    model = GaussianMixture(3, random_state=0).fit_blocks(Files())
    for method, source in itertools.product(["score", "bic", "aic", "icl"], [Files(), list(Files())]):
        assert_allclose(getattr(model, method)(source), getattr(model, method)(X, sample_weight=counts))


def test_a_path_is_refused_with_what_to_pass(tmp_path):
    for source in "x.npy", tmp_path, ["a.npy", "b.npy"]:
        with pytest.raises(ValueError, match="Pass a list of arrays"):
            GaussianMixture().fit_blocks(source)


COUNTS = np.rint(abs(X))
CHANGES = {
    "columns": np.c_[COUNTS, COUNTS],
    "rows": COUNTS[:-1],
    "sparse": sparse.csr_array(COUNTS),
    "weights": (COUNTS, np.full(700, 2)),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("steady", [1, 3, 7])
def test_blocks_that_change_between_passes_are_refused(change, steady):
    passes = itertools.count()

    class Changing:
        def __iter__(self):
            yield COUNTS if next(passes) < steady else CHANGES[change]

    with pytest.raises(ValueError, match=change):
        fastem.PoissonMixture(3, random_state=0).fit_blocks(Changing())


@pytest.mark.parametrize("change", ["columns", "rows"])
def test_a_dask_array_that_changes_between_passes_is_refused(change):
    passes = itertools.count()
    lazy = da.from_array(COUNTS).map_blocks(lambda x: x if next(passes) < 6 else CHANGES[change], meta=COUNTS[:0])
    with pytest.raises(ValueError, match=change):
        fastem.PoissonMixture(3, random_state=0).fit(lazy)


TIMES = pd.Series(pd.to_timedelta([1, None, 3, 4], unit="D"))
CODES = pd.Series([1, 2, 2, 7], dtype="category")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (pd.DataFrame({"x": [1.0, 2, 3, 4], "t": TIMES}), "'t' holds times"),
        (pd.DataFrame({"t": pd.Timestamp(0, tz="UTC") + TIMES}), "'t' holds times"),
        (pl.from_pandas(pd.DataFrame({"t": TIMES})), "'t' holds times"),
        (pa.table({"t": TIMES}), "'t' holds times"),
        (dd.from_pandas(pd.DataFrame({"t": TIMES}), 2), "'t' holds times"),
        (pd.DataFrame({"t": pd.Series(list(TIMES.to_numpy()), dtype=object)}), "'t' holds times"),
        (xr.DataArray(TIMES.to_numpy()[:, None]), "times"),
        ([[time] for time in TIMES.to_numpy()], "times"),
        (np.array([[1.0, time] for time in TIMES.to_numpy()], object), "times"),
        (pd.DataFrame({"c": CODES}), "'c' holds categories"),
        (pa.table({"c": CODES}), "'c' holds categories"),
        (dd.from_pandas(pd.DataFrame({"c": CODES}), 2), "'c' holds categories"),
        (X * [1, 1e-200, 1], "Column 1 .* too small"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_would_lose_its_meaning_is_refused(data, words):
    with pytest.raises(ValueError, match=words):
        GaussianMixture().fit(data)


def test_tiny_values_fit_beside_ordinary_ones_or_under_a_given_ridge():
    p_values = 10.0 ** -np.random.default_rng(0).uniform(0, 300, (500, 1))
    assert_allclose(GaussianMixture().fit(p_values).covariances_[0, 0, 0], p_values.var())
    assert_allclose(GaussianMixture(reg_covar=1e-6).fit(X * 1e-200).covariances_[0], 1e-6 * np.eye(3))


def test_masked_weights_are_refused_and_masked_labels_are_unknown():
    hidden = np.ma.array(np.ones(700, int), mask=np.arange(700) > 5)
    with pytest.raises(ValueError, match="NaN"):
        GaussianMixture().fit(X, sample_weight=hidden)
    model = GaussianMixture(3, random_state=0)
    assert (model.fit_predict(X, labels=hidden) == model.fit_predict(X, labels=hidden.filled(-1))).all()
