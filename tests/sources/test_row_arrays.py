"""Any array that belongs to the rows stays with its row, however the rows are cut, sampled or reordered."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastem.sources import blocks
from fastem.sources.blocks import Blocks, Slices
from fastem.sources.distributed import DaskBlocks
from fastem.sources.folds import Folds
from fastem.sources.sampling import draw, lowest_scoring
from fastem.sources.stacks import stacked_sets
from fastem.sources.validation import InputRules, as_rows, grouped_by_pattern

RULES = InputRules(arrays=("covariates",), missing=True, any_order=True)
RNG = np.random.default_rng(0)
X = np.c_[np.arange(500.0), np.where(RNG.random(500) < 0.3, np.nan, 1)]
ARRAYS = {"weights": RNG.integers(4, size=500), "covariates": np.c_[-X[:, 0], 2 * X[:, 0]]}


def assert_tagged(rows):
    assert rows.summary.n_rows > 1
    assert_array_equal(rows.arrays["covariates"], rows.x[..., :1] * [-1, 2])


@pytest.fixture(params=["memory", "slices", "dask"])
def source(request, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 200)
    if request.param == "dask":
        return DaskBlocks(da.from_array(X, 130), ARRAYS, RULES)
    return Blocks(Slices(X, ARRAYS), RULES) if request.param == "slices" else as_rows(X, RULES, ARRAYS)


def test_through_blocks_samples_and_folds(source):
    worst = lowest_scoring(source, lambda rows: np.sin(rows.x[0, :, 0]), 20)
    samples = [sample.as_rows(source) for sample in (draw(source, 50, seed=0), draw(source, 1000, seed=0), worst)]
    for rows in *source.map(lambda rows: rows), *samples, *Folds(source, 100).parts, *Folds(source, 10**6).parts:
        assert_tagged(rows)


def test_through_pieces_patterns_and_stacks():
    rows = as_rows(X, RULES, ARRAYS)
    spans = slice(0, 90), slice(90, 300), slice(300, 500)
    stack = stacked_sets(
        [X[span] for span in spans], [{"covariates": ARRAYS["covariates"][span]} for span in spans], RULES
    )
    pieces = [piece for _, piece in rows.pieces(2**13)]
    assert len(pieces) > 1 and stack.summary.counted.tolist() == [90, 210, 200]
    for each in *pieces, grouped_by_pattern(rows)[0], stack, *Folds(stack, 1000).parts:
        assert_tagged(each)


def test_an_array_of_another_length_is_refused_by_name():
    with pytest.raises(ValueError, match=r"covariates has shape \(499, 2\)"):
        as_rows(X, RULES, {"covariates": ARRAYS["covariates"][1:]})
