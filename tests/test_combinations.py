"""Each pair of features works, or is refused, as docs/combinations.md says."""

import itertools

import dask.array as da
import numpy as np
import pytest

import fastem
from tests.helpers import blobs, same_partition

FEATURES = ["weights", "float32", "missing", "structures", "families", "labels", "many", "blocks", "dask", "online"]
ONE_AT_A_TIME = {"many", "blocks", "dask", "online"}
REFUSED = [{"missing", "families"}, {"structures", "families"}, *({"labels", path} for path in ONE_AT_A_TIME)]
PAIRS = [set(pair) for pair in itertools.combinations(FEATURES, 2) if not set(pair) <= ONE_AT_A_TIME]
CLEAN, TRUTH = blobs(900, 3, 2)


def fit(features):
    X, options = CLEAN.astype("float32" if "float32" in features else "float64"), {}
    model = (fastem.StudentTMixture if "families" in features else fastem.GaussianMixture)(2, random_state=0)
    if "structures" in features:
        model.set_params(covariance_type="VEV")
    if "missing" in features:
        X[::5, 1] = np.nan
        model.set_params(missing="marginalize")
    if "weights" in features:
        X[:50] += 1e3
        options["sample_weight"] = (np.arange(900) >= 50) * 2.0
    if "labels" in features:
        options["labels"] = np.where(np.arange(900) % 100 == 99, TRUTH, -1)
    if "many" in features:
        return fastem.fit_many(model, [X] * 4, **{name: [value] * 4 for name, value in options.items()})[3]
    if "blocks" in features:
        weights = options.pop("sample_weight", np.ones(900))
        return model.fit_blocks([(X[:400], weights[:400]), (X[400:], weights[400:])], **options)
    if "online" in features:
        return model.partial_fit(X, **options).partial_fit(X, **options)
    return model.fit(da.from_array(X, 400) if "dask" in features else X, **options)


@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: "+".join(sorted(pair)))
def test_the_pair_works_or_is_refused_by_name(pair):
    if pair in REFUSED:
        with pytest.raises((ValueError, TypeError), match=r"missing|covariance_type|labels"):
            fit(pair)
    else:
        assert same_partition(fit(pair).predict(CLEAN), TRUTH)


def test_a_search_and_a_stream_take_dask_arrays():
    lazy = da.from_array(CLEAN, 400)
    search = fastem.GaussianMixtureIC((1, 2, 3), covariance_types="VVV", random_state=0).fit(lazy)
    assert same_partition(search.best_estimator_.partial_fit(lazy).predict(lazy).compute(), TRUTH)
