"""Wide rows in a few coordinates, which is enough to start from."""

from typing import Any

from sklearn.utils.extmath import randomized_svd

from .batches import Array

PRINCIPAL = 64  # directions


def principal_coordinates(x: Any) -> Array:
    """Rows, dense or sparse, along their widest directions."""
    left, lengths, _ = randomized_svd(x, PRINCIPAL, n_iter=2, random_state=0)
    return left * lengths
