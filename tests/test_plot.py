import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastem
from fastem import GaussianMixture, plot
from tests.helpers import KINDS, blobs

NAMES = [r"$\bad{$", "b_c", "cost in $"]
FRAME = pd.DataFrame(blobs(gap=4.0)[0], columns=NAMES)


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("kind", KINDS)
def test_the_curves_are_the_models_marginals(kind):
    model, (_, (left, right)) = GaussianMixture(3, covariance_type=kind, random_state=0).fit(FRAME), plt.subplots(1, 2)
    assert plot.density(model, FRAME, "b_c", ax=left) is left and plot.ellipses(model, FRAME, (2, 0), ax=right) is right
    x, y = left.lines[0].get_data()
    assert_allclose(np.log(y), model.marginal([1]).score_samples(pd.DataFrame({"b_c": x})))
    pair = model.marginal([2, 0])
    for line, mean, precision in zip(right.lines, pair.means_, pair.precisions_, strict=True):
        z = line.get_xydata() - mean
        assert_allclose((z @ precision * z).sum(axis=1), 4)


@pytest.mark.parametrize("estimator", [GaussianMixture, fastem.BayesianGaussianMixture, fastem.StudentTMixture])
def test_column_names_are_drawn_as_plain_text(estimator):
    grid = plot.pairs(estimator(n_components=3, random_state=0).fit(FRAME), FRAME)
    grid[0, 0].figure.canvas.draw()  # the first name is not valid mathtext
    assert [ax.get_xlabel() for ax in grid[-1]] == NAMES


def test_many_rows_are_binned():
    X = blobs(50_000, 2)[0]
    (mesh,) = plot.ellipses(GaussianMixture(3, random_state=0).fit(X), X).collections
    assert mesh.get_array().sum() == 50_000


def test_history_and_criterion():
    search = fastem.GaussianMixtureIC((1, 2, 3), covariance_types=("EII", "VVV"), random_state=0).fit(FRAME)
    assert_allclose(np.ravel([line.get_ydata() for line in plot.criterion(search).lines]), search.results_["bic"])
    assert_allclose(plot.convergence(search).lines[0].get_ydata(), search.best_estimator_.lower_bounds_)


def test_a_picture_of_another_kind_of_model_is_refused_by_name():
    with pytest.raises(ValueError, match="but not a GaussianMixture"):
        plot.criterion(GaussianMixture())
    with pytest.raises(ValueError, match="but not a GaussianMixtureIC"):
        plot.profiles(fastem.GaussianMixtureIC())
