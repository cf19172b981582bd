"""M-steps for covariances whose volume, shape and orientation are Equal, Variable or the Identity.

The models are Celeux and Govaert's (1995). A rule takes each component's own covariance (or variances),
the weights, and the previous result. Where there is no closed form, it improves on that result.
"""

import numpy as np

from ..kernels.cholesky import whitening_factors
from ..kernels.rotations import rotated
from .batches import Array, pooled
from .forms import MATRICES

diagonals = MATRICES.diagonals
ROUNDS = 3  # of alternating between volumes and a shared shape


def _volumes(variances: Array) -> Array:
    return np.exp(np.log(variances).mean(axis=2, keepdims=True))


def along_axes(code: str, variances: Array, weights: Array, previous: Array) -> Array:
    """The best variances along given axes, for the code's volume and shape. `previous` are variances too."""
    match code[:2]:
        case "EI" | "EE":
            variances = np.broadcast_to(pooled(variances, weights), variances.shape)
        case "EV":
            volumes = _volumes(variances)
            return variances * (pooled(volumes, weights) / volumes)
        case "VE":
            volumes = previous.sum(axis=2, keepdims=True)
            for _ in range(ROUNDS):
                shape = pooled(variances / volumes, weights)
                volumes = (variances / shape).mean(axis=2, keepdims=True)
            return volumes * shape
    return np.broadcast_to(variances.mean(axis=2, keepdims=True), variances.shape) if code[1] == "I" else variances


def _composed(axes: Array, variances: Array) -> Array:
    root = axes * np.sqrt(variances)[..., None, :]
    return root @ root.swapaxes(2, 3)


def _positive(variances: Array) -> Array:
    """Variances along rotated axes are only as exact as the largest."""
    return np.maximum(variances, 1e-14 * variances.max(axis=2, keepdims=True))


def _eigh(matrices: Array) -> tuple[Array, Array]:
    return np.linalg.eigh(np.where(np.isfinite(matrices), matrices, 0))  # LAPACK fails a whole batch for one NaN


def own_axes(code: str, covariances: Array, weights: Array, previous: Array) -> Array:
    """EEV and VEV."""
    variances, axes = _eigh(covariances)
    return _composed(axes, along_axes(code, _positive(variances), weights, diagonals(previous)))


def equal_volumes(code: str, covariances: Array, weights: Array, previous: Array) -> Array:
    """EVV."""
    volumes = _volumes(diagonals(whitening_factors(covariances)))[..., None] ** -2
    return covariances * (pooled(volumes, weights) / volumes)


def proportional(code: str, covariances: Array, weights: Array, previous: Array) -> Array:
    """VEE."""
    volumes = diagonals(previous).sum(axis=2)[..., None, None]
    for _ in range(ROUNDS):
        shape = pooled(covariances / volumes, weights)
        factor = whitening_factors(shape)
        volumes = (covariances * (factor.swapaxes(2, 3) @ factor)).sum(axis=(2, 3), keepdims=True) / shape.shape[-1]
    return volumes * shape


def shared_axes(code: str, covariances: Array, weights: Array, previous: Array) -> Array:
    """EVE and VVE: one sweep of plane rotations, each by its best angle (after Flury and Gautschi, 1986)."""
    # Matrices that share their axes share them with any mixture of themselves.
    generic = (weights + 1e-3) * (1 + np.sqrt(np.arange(2, 2 + weights.shape[1])) % 1)
    old_variances = diagonals(previous)
    axes = _eigh(pooled(previous, generic / old_variances.sum(axis=2)))[1]
    images = covariances @ axes
    variances = _positive(np.einsum("bkij,bij->bkj", images, axes[:, 0]))
    precisions = weights[..., None] / along_axes(code, variances, weights, old_variances)
    axes, variances = rotated(axes, images, variances, precisions)
    return _composed(axes, along_axes(code, _positive(variances), weights, old_variances))
