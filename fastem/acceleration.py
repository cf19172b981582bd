"""Extrapolation of the EM map. The loop keeps a proposal only if it does not lower the objective.

Nesterov's momentum is robust, and leaves saddles. Near a maximum, where the map is almost linear, Anderson's
secant method is far quicker. So momentum runs by default, and a secant step is tried when it points uphill.
"""

from collections.abc import Callable

import numpy as np

Array = np.ndarray
import os
MEMORY = int(os.environ.get("MEM",6))  # secant pairs
PATIENCE = int(os.environ.get("PAT",8))  # passes of momentum before the first secant step, and after one that fails
BACK = float(os.environ.get("BACK",0))
OFF = float(os.environ.get("OFF",3))


class Accelerator:
    """The recent steps of each problem in a batch."""

    def __init__(self, start: Array) -> None:
        self.passes = 0
        self.plain = start  # the EM map's last result
        self.streak = np.zeros(len(start))  # points kept since the momentum last restarted
        self.wait = np.full(len(start), PATIENCE)
        self.secant = np.zeros(len(start), bool)  # whether the last proposal was a secant step
        self.residual = np.zeros_like(start)
        self.residual_changes = np.zeros((len(start), MEMORY, start.shape[1]))
        self.plain_changes = np.zeros_like(self.residual_changes)

    def keep(self, problems: Array) -> None:
        vars(self).update({name: value[problems] for name, value in vars(self).items() if isinstance(value, Array)})

    def propose(
        self, trial: Array, plain: Array, kept: Array, pause: Array, scales: Callable[[], Array | float]
    ) -> tuple[Array, Array]:
        """The next points, and which of them are not just `plain`. EM took `trial` to `plain`, where `kept`."""
        step, self.plain = plain - self.plain, plain
        self.passes += 1
        self.wait = np.where(self.secant & ~kept, PATIENCE, self.wait - 1)
        self.streak = np.where(kept, self.streak + 1, self.streak * BACK)
        leaping = kept & ~pause & (self.streak > 1)
        leap = step * ((self.streak - 1) / (self.streak - 1 + OFF) * leaping)[:, None]

        residual = np.where(kept[:, None], plain - trial, self.residual)
        if self.passes > 1:
            self.residual_changes[:, self.passes % MEMORY] = residual - self.residual
            self.plain_changes[:, self.passes % MEMORY] = step
        self.residual = residual
        self.secant = leaping & (self.wait <= 0)
        if self.secant.any():
            secant_leap, uphill = self._secant_leap(scales())
            self.secant &= uphill
            leap = np.where(self.secant[:, None], secant_leap, leap)
        return plain + leap, leaping

    def _secant_leap(self, scales: Array | float) -> tuple[Array, Array]:
        """The mix of recent steps that best cancels the residual, and whether it goes the residual's way."""
        residual = self.residual * scales
        changes = self.residual_changes * np.reshape(scales, (np.size(scales) // residual.shape[1] or 1, 1, -1))
        gram = changes @ changes.swapaxes(1, 2)
        diagonal = np.einsum("bii->bi", gram)
        diagonal += 1e-8 * diagonal + 1e-300
        mix = np.linalg.solve(gram, changes @ residual[..., None])
        leap = -(mix.swapaxes(1, 2) @ self.plain_changes)[:, 0]
        return leap, (leap * scales * residual).sum(axis=1) > 0
