"""Subclasses that were written against scikit-learn's private steps, which fastem never calls."""

from sklearn import mixture

_PRIVATE_STEPS = {
    name
    for base in {*mixture.GaussianMixture.__mro__, *mixture.BayesianGaussianMixture.__mro__}
    if base.__module__.startswith("sklearn.mixture")
    for name, value in vars(base).items()
    if name.startswith("_") and not name.startswith("__") and callable(value)
} - {"_n_parameters"}  # the criteria do call this one


def ignored_overrides(cls: type) -> str:
    """Why the class cannot work, or nothing. It would otherwise run as if its overrides were not there."""
    packages = "sklearn", __name__.partition(".")[0]
    theirs = [base for base in cls.__mro__ if base.__module__.partition(".")[0] not in packages]
    names = sorted(name for base in theirs for name in vars(base).keys() & _PRIVATE_STEPS)
    if not names:
        return ""
    return (
        f"{cls.__name__} overrides {', '.join(names)}, but fastem does not call scikit-learn's private steps. "
        "Use `fixed` to hold parameters, the `*_init` settings for a start, `Mixture` for your own density, "
        "or `run_em` for your own E-step and M-step."
    )
