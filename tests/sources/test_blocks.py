import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import zarr
from numpy.testing import assert_allclose

from fastem import GaussianMixture
from fastem.sources import blocks
from tests.helpers import assert_same_fit, blobs, same_partition, start

X, TRUTH = blobs(9000, gap=4.0)
SETTINGS = dict(**start(X, 3), reg_covar=1e-6, tol=1e-6)


@pytest.mark.parametrize("store", ["hdf5", "zarr", "mapped integers"])
def test_arrays_on_disk_equal_arrays_in_memory(store, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 4000)
    data, w = np.rint(3 * X), np.arange(9000) % 3
    if store == "hdf5":
        stored = pytest.importorskip("h5py").File(tmp_path / "x.h5", "w").create_dataset("x", data.shape, ">f8")
    elif store == "zarr":
        stored = zarr.open_array(tmp_path / "x.zarr", mode="w", shape=data.shape, chunks=(500, 2), dtype="f8")
    else:
        stored = np.memmap(tmp_path / "x", "int16", "w+", shape=data.shape)
    stored[:] = data
    settings = SETTINGS | {"means_init": data[:3]}
    model, want = (GaussianMixture(**settings).fit(each, sample_weight=w) for each in (stored, data))
    assert_same_fit(model, want)
    assert_allclose(model.predict_proba(stored), want.predict_proba(data), atol=1e-8)
    assert_allclose(model.bic(stored), want.bic(data))


def test_parquet_row_groups_keep_their_column_names(tmp_path):
    pd.DataFrame(X, columns=list("abc")).to_parquet(tmp_path / "x.parquet", row_group_size=2000)

    class RowGroups:
        def __iter__(self):
            return (batch.to_pandas() for batch in pq.ParquetFile(tmp_path / "x.parquet").iter_batches(2000))

    model = GaussianMixture(**SETTINGS).fit_blocks(RowGroups())
    assert_same_fit(model, GaussianMixture(**SETTINGS).fit(X))
    assert list(model.feature_names_in_) == ["a", "b", "c"]


def test_starts_see_the_end_of_a_sorted_source():
    data, truth = blobs(60_000, 2, 5)
    model = GaussianMixture(5, random_state=0).fit_blocks(np.array_split(data[truth.argsort()], 40))
    assert same_partition(model.predict(data), truth)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ([X, X, X * np.nan], "Block 2: X contains NaN"),
        ([X, X[:, :2]], "Block 1: it has 2 columns"),
        ([X, (X, -np.ones(9000))], "Block 1: sample_weight"),
        ([pd.DataFrame(X, columns=list("abc")), pd.DataFrame(X, columns=list("acb"))], "Block 1: the columns of its X"),
        ([], "no rows"),
    ],
)
def test_a_bad_block_is_named_and_the_model_is_kept(source, words):
    model = GaussianMixture(**SETTINGS).fit(X)
    means = model.means_
    with pytest.raises(ValueError, match=words):
        model.fit_blocks(source)
    assert model.means_ is means


def test_a_source_that_cannot_be_read_again_is_refused():
    stream = iter([X, X])
    with pytest.raises(ValueError, match="one-shot"):
        GaussianMixture().fit_blocks(stream)

    class Disguised:
        def __iter__(self):
            yield from stream

    with pytest.raises(ValueError, match="18000 rows on its first pass"):
        GaussianMixture().fit_blocks(Disguised())
