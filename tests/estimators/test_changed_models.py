"""Settings and attributes that change after a fit, and subclasses."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import fastem
from examples.gamma_family import Gamma
from fastem import GaussianMixture
from fastem.components.batches import FIRST_SET
from fastem.kernels import sweep
from fastem.sources.validation import InputRules, as_rows
from tests.helpers import blobs

X = np.ceil(abs(blobs(300, 3, 3)[0]) * 4)


class LogNormal(fastem.ExponentialFamily):
    def statistics(self, X):
        return np.log(X)

    def natural(self, means):
        return means, (means**2).sum(axis=1) / 2


MODELS = {
    "full": GaussianMixture(3),
    "diag": GaussianMixture(3, covariance_type="diag"),
    "bayesian": fastem.BayesianGaussianMixture(n_components=3, covariance_type="diag"),
    "student": fastem.StudentTMixture(3, covariance_type="tied"),
    "multinomial": fastem.MultinomialMixture(3),
    "gamma": fastem.Mixture(Gamma(), 3),
}
SETTINGS = [
    *({"covariance_type": kind} for kind in ("tied", "diag", "spherical", "EEE", "VVI")),
    {"n_components": 2},
    {"fixed": ("means",)},
    {"degrees_of_freedom": 4},
    {"family": LogNormal()},
    {"weight_concentration_prior_type": "dirichlet_distribution"},
]


@pytest.fixture(params=MODELS)
def model(request):
    return copy.deepcopy(MODELS[request.param]).set_params(random_state=0).fit(X)


def results(model):
    found = [model.score_samples(X), model.predict_proba(X), model.sample(9)[0], model.summary()]
    return found + ([model.to_sklearn().predict_proba(X)] if hasattr(model, "to_sklearn") else [model.bic(X)])


def test_no_setting_changes_what_a_fit_predicts(model):
    for settings in SETTINGS:
        if settings.keys() <= model.get_params().keys():
            for ours, theirs in zip(results(copy.deepcopy(model).set_params(**settings)), results(model), strict=True):
                assert_array_equal(ours, theirs)


def test_a_new_covariance_type_applies_to_attributes_that_are_set_with_it():
    model, other = (GaussianMixture(3, covariance_type=kind, random_state=0).fit(X) for kind in ("diag", "tied"))
    for name in "covariance_type", "weights_", "means_", "covariances_", "precisions_cholesky_":
        setattr(model, name, getattr(other, name))
    assert_array_equal(model.score_samples(X), other.score_samples(X))


def test_every_attribute_of_the_wrong_shape_is_named(model):
    read = {
        "weights_",
        "means_",
        "precisions_cholesky_",
        "covariances_",
        "degrees_of_freedom_",
        "mean_precision_",
        "n_trials_",
    }
    for name in read & vars(model).keys():
        spoilt = copy.deepcopy(model)
        setattr(spoilt, name, getattr(model, name)[:2])
        with pytest.raises(ValueError, match=name):
            spoilt.score(X), spoilt.sample()
    model.weights_[0] = np.nan
    with pytest.raises(ValueError, match="weights_"):
        model.score(X)


@pytest.mark.parametrize("settings", [{"n_components": 2}, {"covariance_type": "tied"}], ids=str)
def test_a_fit_cannot_continue_with_another_shape(settings):
    model = GaussianMixture(3, covariance_type="diag", warm_start=True, random_state=0).fit(X).set_params(**settings)
    for method in model.fit, model.partial_fit:
        with pytest.raises(ValueError, match=f"cannot change {next(iter(settings))}"):
            method(X)
    assert model.set_params(warm_start=False).fit(X).converged_


@pytest.mark.parametrize("names", [["means_"], ["means_", "weights_"]])
def test_a_half_set_model_cannot_be_a_warm_start(names):
    fitted, model = GaussianMixture(3, random_state=0).fit(X), GaussianMixture(3, warm_start=True)
    vars(model).update({name: getattr(fitted, name) for name in names})
    with pytest.raises(ValueError, match="has means_ but no"):
        model.fit(X)


def test_a_family_whose_statistics_change_width_is_refused():
    class Changing(LogNormal):
        copies = 1

        def statistics(self, X):
            return np.tile(np.log(X), self.copies)

    model = fastem.Mixture(Changing(), 2, random_state=0).fit(X)
    model.family.copies = 2
    for method in model.predict, model.partial_fit:
        with pytest.raises(ValueError, match="6 statistics"):
            method(X)


def test_no_kernel_runs_on_data_of_another_width():
    rows = as_rows(np.c_[X, X], InputRules())
    job = GaussianMixture(3, random_state=0).fit(X)._fitted().normals(sweep.SCORES).job(FIRST_SET, rows.summary)
    with pytest.raises(ValueError, match="6 columns"):
        rows.evaluate(job, sweep.SCORES)


def test_a_warm_start_on_new_data_ignores_the_old_bound():
    model = GaussianMixture(reg_covar=0, tol=1e-3, max_iter=1, warm_start=True)
    assert (model.set_params(max_iter=9).fit(X).n_iter_, model.fit(X).n_iter_) == (2, 1)
    reflected = 2 * X.mean(axis=0) - X  # which the old parameters explain exactly as well
    with pytest.warns(ConvergenceWarning):
        assert not model.set_params(max_iter=1).fit(reflected).converged_


@pytest.mark.parametrize("base", [GaussianMixture, fastem.BayesianGaussianMixture])
@pytest.mark.parametrize("step", ["_m_step", "_initialize_parameters", "_estimate_log_prob"])
def test_a_subclass_that_overrides_a_private_step_is_refused(base, step):
    mixin = type("Mixin", (), {step: lambda self, *_: None})
    with pytest.raises(TypeError, match=f"Mine overrides {step}.*run_em"):
        type("Mine", (mixin, base), {})().fit(X)
    assert_allclose(type("Harmless", (base,), {"_helper": None})().fit(X).weights_, 1)
