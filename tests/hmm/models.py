"""Models with random parameters, for any module with hmmlearn's interface."""

import numpy as np

from fastem import hmm
from tests.helpers import KINDS

CASES = [*(f"GaussianHMM-{kind}" for kind in KINDS), *(f"GMMHMM-{kind}" for kind in KINDS)]
CASES += ["PoissonHMM", "MultinomialHMM", "CategoricalHMM"]
ATTRIBUTES = "startprob_", "transmat_", "weights_", "means_", "covars_", "lambdas_", "emissionprob_"


def chain(kind, k, rng):
    """The start and the transitions."""
    if kind == "left to right":
        transitions = np.eye(k) + 0.05 * np.eye(k, k=1)
        return np.eye(k)[0], transitions / transitions.sum(axis=1, keepdims=True)
    transitions = {
        "mixing": 0.6 * np.eye(k) + 0.4 * rng.dirichlet(np.ones(k) * 2, k),
        "sticky": 0.999 * np.eye(k) + 0.001 / k,
        "periodic": np.roll(np.eye(k), 1, axis=1),
        "all but closed": np.eye(k) + 1e-250 * (1 - np.eye(k)),
    }[kind]
    return rng.dirichlet(np.ones(k) * 2), transitions


def covariances(kind, leading, d, rng):
    roots = np.eye(d) + 0.2 * rng.normal(size=(*leading, d, d))
    matrices = roots @ roots.swapaxes(-1, -2)
    variances = matrices.diagonal(0, -2, -1)
    return {"full": matrices, "tied": matrices[..., 0, :, :], "diag": variances, "spherical": variances[..., 0]}[kind]


def random_model(case, k=3, d=4, seed=0, kind="mixing", gap=2.0, module=hmm, **settings):
    rng = np.random.default_rng(seed)
    name, _, covariance_type = case.partition("-")
    values = dict(zip(ATTRIBUTES, chain(kind, k, rng), strict=False))
    if covariance_type:
        leading = (k, 2) if name == "GMMHMM" else (k,)
        settings["covariance_type"] = covariance_type
        values["means_"] = gap * rng.normal(size=(*leading, d))
        values["covars_"] = covariances(covariance_type, leading, d, rng)
        if name == "GMMHMM":
            settings["n_mix"] = 2
            values["weights_"] = rng.dirichlet([6, 6], k)
    elif name == "PoissonHMM":
        values["lambdas_"] = np.exp(1 + 0.4 * gap * rng.normal(size=(k, d)))
    else:
        settings |= {"n_trials": 6} if name == "MultinomialHMM" else {}
        values["emissionprob_"] = rng.dirichlet(np.full(d, 3 / gap), k)
    model = getattr(module, name)(k, **{"init_params": ""} | settings)
    for attribute, value in values.items():
        setattr(model, attribute, value.copy())
    return model


def draw(model, lengths, seed=0):
    """Sequences, end to end, and their states."""
    rng = np.random.default_rng(seed)
    parts = [model.sample(length, rng) for length in lengths]
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def assert_same_parameters(model, other, tolerance=1e-8):
    for name in ATTRIBUTES:
        if hasattr(model, name):
            np.testing.assert_allclose(getattr(model, name), getattr(other, name), tolerance, tolerance, err_msg=name)
