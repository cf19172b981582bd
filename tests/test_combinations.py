"""Each pair of features works, or is refused, as docs/combinations.md says."""

import itertools

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import fastem
from fastem import reference
from tests.helpers import IGNORE_CONVERGENCE, TEXTBOOK, blobs, same_partition, start

FEATURES = ["weights", "float32", "missing", "structures", "families", "labels", "many", "blocks", "dask", "online"]
ONE_AT_A_TIME = {"many", "blocks", "dask", "online"}
REFUSED = [{"missing", "families"}, {"structures", "families"}, *({"labels", path} for path in ONE_AT_A_TIME)]
PAIRS = [set(pair) for pair in itertools.combinations(FEATURES, 2) if not set(pair) <= ONE_AT_A_TIME]
CLEAN, TRUTH = blobs(900, 3, 2)
OVERLAPPING, CLASSES = blobs(900, 3, 2, gap=2.5)
STEPS = 4


def inputs(features):
    """The rows, their weights and their labels."""
    X = OVERLAPPING.astype("float32" if "float32" in features else "float64")
    if "missing" in features:
        X[::5, 1] = np.nan
    weights = np.arange(900.0) % 3 if "weights" in features else None
    labels = np.where(np.arange(900) % 4 == 0, CLASSES, -1) if "labels" in features else None
    return X, weights, labels


def fit(features):
    X, weights, labels = inputs(features)
    options = {} if labels is None else {"labels": labels}
    model = fastem.StudentTMixture() if "families" in features else fastem.GaussianMixture()
    model.set_params(**start(OVERLAPPING, 2), **TEXTBOOK, reg_covar=0, max_iter=STEPS)
    if "structures" in features:
        model.set_params(covariance_type="EVV")
    if "missing" in features:
        model.set_params(missing="marginalize")
    if "many" in features:
        return fastem.fit_many(model, [X[:800], X] * 2, [None, weights] * 2, **options)[3]
    if "blocks" in features:
        weights = np.ones(900) if weights is None else weights
        return model.fit_blocks([(X[:400], weights[:400]), (X[400:], weights[400:])], **options)
    if "online" in features:
        model.set_params(max_iter=STEPS - 1).fit(X, sample_weight=weights)
        model.n_samples_seen_ = 1e-9  # so that the next batch outweighs the past, and its step is a whole one
        return model.partial_fit(X, sample_weight=weights, **options)
    return model.fit(da.from_array(X, 400) if "dask" in features else X, sample_weight=weights, **options)


def textbook_fit(features):
    """The reference's steps, with what it lacks written out: labels, one column's missing cells, and equal volumes."""
    X, w, labels = inputs(features)
    X, w, weights = X.astype(float), np.ones(900) if w is None else w, np.full(2, 0.5)
    means, covariances, missing = OVERLAPPING[:2], np.tile(np.eye(3), (2, 1, 1)), np.isnan(X[:, 1])
    student = "families" in features
    model = (
        reference.StudentT(means, covariances, np.full(2, 10.0)) if student else reference.Gaussian(means, covariances)
    )
    for _ in range(STEPS):
        joint, (means, covariances) = model.log_density(np.nan_to_num(X)), model[:2]
        observed = reference.Gaussian(means[:, ::2], covariances[:, ::2, ::2])
        joint[missing] = observed.log_density(X[missing, ::2])
        if labels is not None:
            joint[(labels[:, None] >= 0) & (labels[:, None] != np.arange(2))] = -np.inf
        r = softmax(joint + np.log(weights), axis=1) * w[:, None]
        weights = r.sum(axis=0) / w.sum()
        model = refitted_with_missing_cells(model, X, r) if missing.any() else model.fit(X, r)
        if "structures" in features:
            volumes = np.cbrt(np.linalg.det(model.covariances))
            model = model._replace(covariances=model.covariances * (weights @ volumes / volumes)[:, None, None])
    return weights, model


def refitted_with_missing_cells(model, X, r):
    missing, fits = np.isnan(X[:, 1]), []
    for mean, covariance, shares in zip(model.means, model.covariances, r.T, strict=True):
        slopes, filled = np.linalg.solve(covariance[::2, ::2], covariance[::2, 1]), X.copy()
        filled[missing, 1] = mean[1] + (X[missing, ::2] - mean[::2]) @ slopes
        fits.append(model.fit(filled, shares[:, None]))
        unexplained = covariance[1, 1] - slopes @ covariance[::2, 1]
        fits[-1].covariances[0, 1, 1] += unexplained * shares[missing].sum() / shares.sum()
    return reference.Gaussian(*(np.concatenate([each[i] for each in fits]) for i in range(2)))


@pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: "+".join(sorted(pair)))
def test_the_pair_takes_the_textbooks_steps_or_is_refused_by_name(pair):
    if pair in REFUSED:
        with pytest.raises((ValueError, TypeError), match=r"missing|covariance_type|labels"):
            fit(pair)
        return
    model, (weights, components) = fit(pair), textbook_fit(pair)
    for ours, theirs in zip(
        (model.weights_, model.means_, model.covariances_), (weights, *components[:2]), strict=True
    ):
        assert_allclose(ours, theirs, atol=1e-4 if "float32" in pair else 1e-9)


def test_a_search_and_a_stream_take_dask_arrays():
    lazy = da.from_array(CLEAN, 400)
    search = fastem.GaussianMixtureIC((1, 2, 3), covariance_types="VVV", random_state=0).fit(lazy)
    assert same_partition(search.best_estimator_.partial_fit(lazy).predict(lazy).compute(), TRUTH)
