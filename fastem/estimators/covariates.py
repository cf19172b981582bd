"""What the estimators share whose weights may depend on covariates."""

import numpy as np

from ..components.batches import Array
from ..components.design import Design
from ..models.covariates import PRIOR_PRECISION, Covariates
from ..models.mixing import Mixing
from ..models.mixture import MixtureModel
from ..sources.source import Source
from .fits import Attributes

ATTRIBUTES = "covariate_intercept_", "covariate_coef_"


def mixing_for(source: Source, own_columns: int, is_shrunk: bool) -> Mixing:
    """Any columns of the source beyond the components' own are covariates."""
    if source.summary.n_features == own_columns:
        return Mixing()
    ridges = is_shrunk * PRIOR_PRECISION / source.summary.sample_size
    return Covariates(Design.measured(source, slice(own_columns, None)), ridges)


def mixing_attributes(model: MixtureModel, parameters: Array) -> Attributes:
    """The log odds are against component 0."""
    named = model.unpack(parameters)
    if not isinstance(model.mixing, Covariates):
        return {"weights_": named["weights"]}
    logits = model.mixing.design.inputs(named["logits"] - named["logits"][:, :1], np.arange(len(parameters)))
    return {
        "weights_": named["weights"],
        "covariate_intercept_": logits["intercepts"],
        "covariate_coef_": logits["natural"],
    }
