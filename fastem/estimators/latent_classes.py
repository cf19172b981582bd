"""`LatentClassMixture`."""

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np

from ..checks import Allowed, one_of
from ..components.batches import Array
from ..components.columns import measure_columns
from ..components.floor import VarianceFloor
from ..fitted.base import Fitted
from ..fitted.latent_classes import FittedClasses, latent_classes, with_log_bases
from ..limits import require_room
from ..models.mixture import MixtureModel
from ..sources.codebook import COUNT_FAMILIES, FAMILIES, Codebook
from ..sources.source import Source
from ..sources.validation import InputRules
from ..starts.seeding import TableSeeding
from . import covariates
from .base import Setup
from .fits import Attributes
from .likelihood import LikelihoodMixture

HANDFUL = 5  # rows for each class of a random start: so few that the classes differ
_FAMILY = one_of("auto", *FAMILIES)


class LatentClassMixture(LikelihoodMixture):
    """Latent classes, for a table of categories, counts and measurements. Within a class, columns are independent.

    X is a pandas or polars frame, an array or a list of rows, and any cell may be missing. With `covariates=Z` in
    `fit`, and then in every method on rows, the class weights are a multinomial logit of Z.
    Parameters and attributes not listed here are `GaussianMixture`'s.

    Parameters
    ----------
    families : str, or dict from a column's name or position to str
        "categorical", "gaussian", "poisson", "negative_binomial" or "auto", which is also that of any column left
        out. "auto" takes words, flags and up to 10 distinct whole numbers as categories. Other whole numbers are
        negative binomial if the least is between 0 and their standard deviation. The rest are Gaussian.

    Attributes
    ----------
    families_ : dict of str
        Each column's. Its key, here and below, is its name in a frame and its position in an array.
    categories_ : dict of list
    probabilities_ : dict of ndarray of shape (k, n_categories)
        For each categorical column.
    means_, variances_, dispersions_ : ndarray of shape (k, d)
        The means of numeric columns, the variances of Gaussian ones, and the dispersions of negative binomial ones,
        whose variance is mean + dispersion * mean ** 2. The other entries are NaN.
    covariate_intercept_, covariate_coef_ : ndarray of shapes (k,) and (k, n_covariates)
        Only with covariates: the log odds of each class against class 0. `weights_` are then the classes' shares.
    covariate_names_in_ : list of str
    frame_library_ : str or None
        The kind of frame that `sample` returns.
    """

    families: Any

    _Fitted = FittedClasses
    _optional = covariates.ATTRIBUTES
    _failure = "A class has no density. Use fewer classes, or leave shrinkage at 'auto'."
    _allowed: ClassVar[dict[str, Allowed]] = LikelihoodMixture._allowed | {
        "families": _FAMILY
        | Allowed(
            "a dict of such", lambda value: isinstance(value, Mapping) and all(map(_FAMILY.holds, value.values()))
        )
    }

    def __init__(
        self,
        n_components: int = 1,
        families: str | Mapping[Any, str] = "auto",
        *,
        tol: float | str = "auto",
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "race",
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        accelerate: bool = True,
        n_jobs: int | None = None,
        shrinkage: float | str = "auto",
    ) -> None:
        self._store(locals())

    def _input_rules(self) -> InputRules:
        return InputRules(
            missing=True,
            n_jobs=self.n_jobs,
            arrays=("covariates",),
            families=self.families,
            codebook=Codebook.of(vars(self)),
        )

    def _fitted(self) -> FittedClasses:
        fitted = super()._fitted()
        assert isinstance(fitted, FittedClasses)
        return fitted

    def _codebook(self) -> Codebook:
        """Reading X has made it."""
        codebook = Codebook.of(vars(self))
        assert codebook is not None
        return codebook

    def _setup(self, source: Source, previous: Fitted | None, continuing: bool) -> Setup:
        codebook = self._codebook()
        k = int(self.n_components)
        require_room(k, len(codebook.names), k * (codebook.first_codes()[-1] + 2 * len(codebook.names)))
        if isinstance(previous, FittedClasses):
            previous.require_covariates(dict(source.summary.arrays))
        is_shrunk = self._shrinkage() != 0

        first = len(codebook.n_levels)
        n_gaussian = len(codebook.positions("gaussian"))
        centres = np.empty((source.summary.n_sets, 0))
        floor = VarianceFloor.none(*centres.shape)
        if n_gaussian:
            columns = measure_columns(source.narrowed(slice(first, first + n_gaussian)), k)
            centres = columns.centres
            floor = VarianceFloor.of(columns, is_shrunk)

        components = latent_classes(codebook, k, centres, floor)
        source = source.mapped(partial(with_log_bases, codebook))
        model = MixtureModel(components, covariates.mixing_for(source, components.d, is_shrunk))
        return Setup(model, TableSeeding(model, HANDFUL), source)

    def _attributes(self, model: MixtureModel, parameters: Array, source: Source) -> Attributes:
        codebook = self._codebook()
        named = model.unpack(parameters)
        means, variances, dispersions = np.full((3, len(parameters), model.k, len(codebook.names)), np.nan)
        means[..., codebook.positions("gaussian")] = named["means"]
        means[..., codebook.positions(*COUNT_FAMILIES)] = named["rates"]
        variances[..., codebook.positions("gaussian")] = named["variances"]
        dispersions[..., codebook.positions("negative_binomial")] = np.exp(-named["log_sizes"])
        by_column = np.split(named["probabilities"], codebook.first_codes()[1:-1], axis=2)
        return covariates.mixing_attributes(model, parameters) | {
            "probabilities_": {codebook.names[j]: by_column[j] for j in codebook.positions("categorical")},
            "means_": means,
            "variances_": variances,
            "dispersions_": dispersions,
            "fitted_settings_": {"families": copy.copy(self.families)},
        }

    def _n_parameters(self) -> int:
        return self._fitted().n_parameters()

    def impute(self, X: Any, draw: bool = False, random_state: Any = None, **arrays: Any) -> Any:
        """A copy of X in which each missing cell has its likeliest category or its mean, given the rest of its row.

        A count is rounded. `draw` takes a draw instead. `random_state` seeds that, and by default is the model's.
        """
        fitted = self._fitted()
        rng = self._generator(random_state) if draw else None
        with np.errstate(all="ignore"):
            return fitted.imputed(X, self._reader(fitted).rows("impute", X, **arrays), rng)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        tags.input_tags.string = True
        return tags
