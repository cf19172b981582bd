"""The evidence lower bound, and its parts."""

from typing import NamedTuple

import numpy as np
from scipy.special import entr, logsumexp

from ..components.batches import Array
from ..kernels import sweep
from ..sources.source import Rows
from .base import Fitted


class Bound(NamedTuple):
    """Totals over the rows: log_likelihood = elbo + kl, and elbo = expected_log_joint + entropy."""

    log_likelihood: float
    elbo: float
    expected_log_joint: float
    entropy: float
    kl: float


def evidence_bound(fitted: Fitted, rows: Rows, responsibilities: Array | None) -> Bound:
    """With no `responsibilities`, each row has its posterior."""
    totals = np.zeros(3)
    for span, piece in rows.pieces(4 * fitted.k):
        joint = fitted.evaluate(piece, sweep.LOG_JOINT).astype(float, copy=False)
        scores = logsumexp(joint, axis=1)
        q = np.exp(joint - scores[:, None]) if responsibilities is None else responsibilities[span]
        parts = np.stack([scores, (q * joint).sum(axis=1, where=q > 0), entr(q).sum(axis=1)])
        weights = piece.row_weights()[0]
        totals += (parts * weights).sum(axis=1, where=weights > 0)
    totals *= rows.summary.sample_size[0] / rows.summary.counted[0]
    likelihood, expected, entropy = totals.tolist()
    return Bound(likelihood, expected + entropy, expected, entropy, max(likelihood - expected - entropy, 0.0))
