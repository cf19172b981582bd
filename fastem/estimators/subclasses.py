"""Subclasses that were written against another library's private steps, which fastem never calls."""

from typing import NamedTuple

from sklearn import mixture


class PrivateSteps(NamedTuple):
    library: str
    names: set[str]
    advice: str

    def ignored_overrides(self, cls: type) -> str:
        """Why the class cannot work, or nothing. It would otherwise run as if its overrides were not there."""
        packages = "sklearn", __name__.partition(".")[0]
        theirs = [base for base in cls.__mro__ if base.__module__.partition(".")[0] not in packages]
        names = sorted(name for base in theirs for name in vars(base).keys() & self.names)
        if not names:
            return ""
        overrides = f"{cls.__name__} overrides {', '.join(names)}"
        return f"{overrides}, but fastem does not call {self.library}'s private steps. {self.advice}"


SKLEARN = PrivateSteps(
    "scikit-learn",
    {
        name
        for base in {*mixture.GaussianMixture.__mro__, *mixture.BayesianGaussianMixture.__mro__}
        if base.__module__.startswith("sklearn.mixture")
        for name, value in vars(base).items()
        if name.startswith("_") and not name.startswith("__") and callable(value)
    }
    - {"_n_parameters"},  # the criteria do call this one
    "Use `fixed` to hold parameters, the `*_init` settings for a start, `Mixture` for your own density, "
    "or `run_em` for your own E-step and M-step.",
)
HMMLEARN = PrivateSteps(
    "hmmlearn",
    {
        "_init", "_check", "_do_estep", "_do_mstep", "_compute_likelihood", "_compute_log_likelihood",
        "_initialize_sufficient_statistics", "_accumulate_sufficient_statistics", "_generate_sample_from_state",
        "_get_n_fit_scalars_per_param",
    },
    "Use `params` to hold parameters, attributes and `init_params` for a start, or `run_em` for your own steps.",
)  # fmt: skip
