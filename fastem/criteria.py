"""The information criteria, with scikit-learn's sign: lower is better."""

from typing import Any

import numpy as np


def bic(mean_log_likelihood: Any, n_parameters: Any, n: float) -> Any:
    """With each row given to its best component, the likelihood makes this the ICL."""
    return -2 * n * mean_log_likelihood + n_parameters * np.log(n)


def aic(mean_log_likelihood: Any, n_parameters: Any, n: float) -> Any:
    return -2 * n * mean_log_likelihood + 2 * n_parameters
