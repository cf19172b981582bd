import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastem import GaussianMixture
from tests.helpers import KINDS, blobs

X = blobs(500, 4, 3, gap=2.0)[0]


@pytest.mark.parametrize("kind", [*KINDS, "VEV"])
def test_the_joint_is_the_marginal_times_the_conditional(kind):
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    regression = model.regress([3, 0], X[:5, [3, 0]])
    for row, mean, covariance in zip(X[:5], *regression, strict=True):
        given = model.condition([3, 0], row[[3, 0]])
        assert_allclose(model.marginal([3, 0]).score([row[[3, 0]]]) + given.score([row[1:3]]), model.score([row]))
        assert_allclose(mean, given.weights_ @ given.means_)
        between = np.cov(given.means_.T, aweights=given.weights_, bias=True)
        assert_allclose(covariance, np.average(given.covariances_, 0, given.weights_) + between)


def test_one_gaussian_has_the_closed_form():
    given = GaussianMixture.from_parameters([1], [[1, 2]], [[[4, 1.2], [1.2, 1]]]).condition(0, 3)
    assert_allclose([given.means_.item(), given.covariances_.item()], [2 + 0.3 * 2, 1 - 1.2**2 / 4])


def test_columns_can_be_named():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = GaussianMixture(2, random_state=0).fit(frame)
    assert list(model.condition(["c"], [0]).feature_names_in_) == ["a", "b", "d"]
    assert_allclose(model.regress(["d", "a"], frame[["d", "a"]]).mean, model.regress([3, 0], X[:, [3, 0]]).mean)
    with pytest.raises(ValueError, match="feature names"):
        model.regress(["d", "a"], frame[["a", "d"]])
    for columns in ["e"], [0, "a"], [], [4]:
        with pytest.raises(ValueError, match="column"):
            model.marginal(columns)


@pytest.mark.parametrize(
    ("weights", "covariance", "words"),
    [
        ([0.5], np.eye(2), "sum to 1"),
        ([1], [[1, 2], [2, 1]], "definite"),
        ([1], [[1, 0.5], [0, 1]], "symmetric"),
        ([1], np.eye(3), "shape"),
    ],
)
def test_bad_parameters_are_refused(weights, covariance, words):
    with pytest.raises(ValueError, match=words):
        GaussianMixture.from_parameters(weights, [[0, 0]], [covariance])


def test_given_parameters_are_the_start_of_an_online_fit():
    data = blobs(300, 1, 2)[0]
    for means in [[data.min()], [data.max()]], [[data.max()], [data.min()]]:
        model = GaussianMixture.from_parameters([0.5, 0.5], means, [[[1.0]]] * 2, random_state=0).partial_fit(data)
        assert model.means_.argmax() == np.argmax(means)
