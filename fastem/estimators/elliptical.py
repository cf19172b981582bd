"""The settings and attributes that the estimators with means and covariances share."""

import copy
from typing import Any

import numpy as np

from ..checks import NOT_NEGATIVE, as_definite, one_of
from ..components.batches import Array, Named
from ..components.columns import Columns, measure_columns
from ..components.floor import RIDGE, Floor
from ..components.forms import Form
from ..components.gaussian import Gaussian
from ..components.normals import Normals
from ..components.structure import CODES, NAMES, ONE_COLUMN_CODES, Structure
from ..fitted.base import Fitted
from ..fitted.elliptical import checksums
from ..kernels.job import FLOAT32
from ..limits import require_room
from ..models.mixture import MixtureModel
from ..sources.source import Source
from .fits import Attributes
from .inputs import initial_weights_and_means

ALLOWED = {"covariance_type": one_of(*NAMES), "reg_covar": one_of("auto") | NOT_NEGATIVE}
_NOT_IN_SKLEARN = "auto", "race", *CODES, *ONE_COLUMN_CODES


def arguments(estimator: Any, source: Source, continued: Fitted | None) -> tuple[Structure, Columns, float | None]:
    """Those of `Gaussian`."""
    k = int(estimator.n_components)
    d = source.summary.n_features
    structure = Structure.named(estimator.covariance_type, k, d)
    require_room(k, d, structure.n_numbers(source.summary.has_missing))
    return structure, *floor_arguments(estimator, source, continued)


def floor_arguments(estimator: Any, source: Source, continued: Fitted | None) -> tuple[Columns, float | None]:
    """A fit that is `continued` keeps its floor."""
    reg_covar = None if isinstance(estimator.reg_covar, str) else estimator.reg_covar
    if continued is None or "reg_covar_" not in continued.attributes:
        return measure_columns(source, int(estimator.n_components), held_up=bool(reg_covar)), reg_covar
    d = source.summary.n_features
    ridge = continued.array("reg_covar_", (d,))
    scales = np.sqrt(ridge / RIDGE + (ridge == 0))
    one_set = Columns(continued.means[0], scales, continued.array("resolutions_", (d,)))
    return Columns(*(np.tile(part, (source.summary.n_sets, 1)) for part in one_set)), reg_covar


def floor_attributes(floor: Floor) -> Attributes:
    return {"reg_covar_": floor.ridge[:, 0], "resolutions_": floor.resolutions}


def initial_values(estimator: Any, structure: Structure) -> Named:
    given = initial_weights_and_means(estimator, structure.k, structure.d)
    if estimator.precisions_init is not None:
        precisions = as_definite(estimator.precisions_init, "precisions_init", structure)
        given["covariances"] = structure.form.inverted(precisions)
    return given


def density_attributes(structure: Structure, form: Form, parameters: Named, float32_up_to: float | None) -> Attributes:
    """For a batch. They are float32 if that serves for data up to the given magnitude."""
    weights = parameters["weights"]
    means = parameters["means"]
    covariances = parameters["covariances"]
    factors, inflation = form.factorise(covariances)
    found = {
        "weights_": weights,
        "means_": means,
        "covariances_": structure.to_public(covariances),
        "precisions_": structure.to_public(form.precisions(factors)),
        "precisions_cholesky_": structure.to_public(factors if structure.diagonal else factors.swapaxes(2, 3)),
    }
    if float32_up_to is not None:
        normals = Normals(structure, weights, np.log(weights), means, factors, inflation)
        if normals.suit_float32(float32_up_to):
            found = {name: values.astype(FLOAT32) for name, values in found.items()}
    recorded = {"covariance_type": structure.name, "checksum": checksums(found["precisions_cholesky_"])}
    return found | {"fitted_settings_": recorded}


def attributes(model: MixtureModel, parameters: Array, source: Source) -> Attributes:
    components = model.components
    assert isinstance(components, Gaussian)
    magnitude = source.summary.magnitude if source.summary.dtype == FLOAT32 else None
    floor = floor_attributes(components.floor)
    return density_attributes(components.structure, components.form, model.unpack(parameters), magnitude) | floor


def as_plain(fitted: Fitted, plain_class: Any) -> Any:
    """A scikit-learn model with copies of our attributes. Settings that it lacks fall back to its defaults."""
    fitted.require_no_noise("to_sklearn")
    ours = copy.deepcopy(fitted.attributes | fitted.settings())
    plain = plain_class()
    shared_settings = plain.get_params()
    for name, value in ours.items():
        is_ours_alone = isinstance(value, np.random.Generator) or (isinstance(value, str) and value in _NOT_IN_SKLEARN)
        if name.endswith("_") or (name in shared_settings and not is_ours_alone):
            setattr(plain, name, value)
    if isinstance(ours["reg_covar"], str) and "reg_covar_" in ours:
        plain.reg_covar = float(ours["reg_covar_"].min())
    return plain
