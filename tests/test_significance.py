import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import fastem
from fastem import GaussianMixture, likelihood_ratio_test
from tests.helpers import blobs, table


@pytest.mark.parametrize(("k", "statistic"), [(1, 299.22), (2, 27.72)])  # mclustBootstrapLRT's, from mclust 6.0.0
def test_old_faithful_has_more_than_two_components(k, statistic):
    model = GaussianMixture(k, covariance_type="EEE")
    result = likelihood_ratio_test(model, table("faithful"), 199, random_state=0)
    assert_allclose(result, (statistic, 1 / 200), rtol=2e-3)
    assert result == likelihood_ratio_test(model, table("faithful"), 199, random_state=0)
    assert not hasattr(model, "means_") and model.shrinkage == "auto"


def test_p_values_are_uniform_under_the_null():
    rng = np.random.default_rng(0)
    model = GaussianMixture(1, covariance_type="E")
    p_values = [likelihood_ratio_test(model, rng.normal(size=(80, 1)), 99, rng).p_value for _ in range(60)]
    assert stats.kstest(p_values, "uniform", alternative="greater").pvalue > 0.01 and min(p_values) < 0.1


def test_a_cluster_that_plain_k_means_misses_is_found():
    rng = np.random.default_rng(0)
    X = np.c_[1e4 * rng.normal(size=200), rng.normal(size=200) + [0, 6] * 100]
    assert likelihood_ratio_test(GaussianMixture(1, covariance_type="diag"), X, 99, 0).p_value == 0.01


def test_counts_and_missing_values_are_tested():
    counts = sparse.csr_array(np.random.default_rng(0).poisson([[1, 4], [5, 1]] * 100))
    holed = blobs(200, 2, 2)[0]
    holed[::7, 0] = np.nan
    for model, X in (fastem.PoissonMixture(), counts), (GaussianMixture(missing="marginalize"), holed):
        assert likelihood_ratio_test(model, X, 59, 0).p_value < 0.02
        assert likelihood_ratio_test(model.set_params(n_components=2), X, 59, 0).p_value > 0.05


def test_what_cannot_be_tested_is_refused_by_name():
    X = table("faithful")
    with pytest.raises(TypeError, match="Bayesian"):
        likelihood_ratio_test(fastem.BayesianGaussianMixture(), X)
    for name, value in ("noise", True), ("fixed", ("means",)), ("n_components", 0):
        with pytest.raises(ValueError, match=name):
            likelihood_ratio_test(GaussianMixture(**{name: value}), X)
