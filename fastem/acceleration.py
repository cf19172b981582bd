"""Extrapolation of the EM map. The loop accepts a proposal only if it does not lower the objective.

Nesterov's momentum is robust, and leaves saddles. Near a maximum, where the map is almost linear, Anderson's
secant method is far quicker. So momentum runs by default, and a secant step is tried when it points uphill.
"""

from collections.abc import Callable

import numpy as np

Array = np.ndarray
MEMORY = 10  # secant pairs, or fewer if they would take more than MOST_VALUES
MOST_VALUES = 2**22  # 32 MB
SECANT_WORK = 6000  # multiply-adds in an E-step for each parameter, of which a secant step then adds about a quarter
FEW_PARAMETERS = 2**14  # with fewer, it adds little to any step
DAMPING = 1e-8  # of the secant equations' diagonal: recent steps are nearly parallel
PATIENCE = 12  # passes of momentum before the first secant step, and after one that fails


class Accelerator:
    """The recent steps of each problem in a batch."""

    def __init__(self, start: Array, most_passes: int, work: float) -> None:
        self.passes = 0
        self.plain = start  # the EM map's last result
        self.streak = np.full(len(start), -1.0)  # trials accepted, halved at each rejection
        self.next_secant = np.full(len(start), PATIENCE)  # the first pass that may take one
        self.scales = np.ones((len(start), 1))
        self.secant = np.zeros(len(start), bool)  # whether the last proposal was a secant step
        self.residual = np.zeros_like(start)
        size = start.shape[1]
        secants_pay = most_passes > PATIENCE and (size < FEW_PARAMETERS or work > SECANT_WORK * size)
        self.memory = min(MEMORY, max(2, MOST_VALUES // size)) if secants_pay else 0
        self.residual_changes = np.zeros((len(start), self.memory, start.shape[1]))
        self.plain_changes = np.zeros_like(self.residual_changes)

    def keep(self, problems: Array) -> None:
        for name, value in list(vars(self).items()):
            if isinstance(value, Array):
                setattr(self, name, value[problems])

    def propose(
        self, trial: Array, plain: Array, accepted: Array, pause: Array, scales: Callable[[], Array]
    ) -> tuple[Array, Array]:
        """The next trials, and which of them are not just `plain`. EM took `trial` to `plain`, where `accepted`."""
        step = plain - self.plain
        self.plain = plain
        self.passes += 1
        self.streak += 1
        if np.count_nonzero(accepted) < len(accepted):
            self.streak = np.where(accepted, self.streak, self.streak // 2)
            self.next_secant[self.secant & ~accepted] = self.passes + PATIENCE
        if self.memory:
            self._remember(trial, step, accepted)

        extrapolated = accepted & ~pause & (self.passes > 1)
        extrapolation = step
        extrapolation *= (extrapolated * self.streak / (self.streak + 2))[:, None]
        if self.memory and self.passes >= PATIENCE:
            if self.passes % PATIENCE == 0:  # they change slowly
                self.scales = scales()
            self.secant = extrapolated & (self.next_secant <= self.passes)
            if np.count_nonzero(self.secant):
                secant_step, uphill = self._secant()
                self.secant &= uphill
                np.copyto(extrapolation, secant_step, where=self.secant[:, None])
        extrapolation += plain
        return extrapolation, extrapolated

    def _remember(self, trial: Array, step: Array, accepted: Array) -> None:
        residual = self.plain - trial
        if np.count_nonzero(accepted) < len(accepted):
            residual[~accepted] = self.residual[~accepted]
        if self.passes > max(1, PATIENCE - self.memory):
            np.subtract(residual, self.residual, out=self.residual_changes[:, self.passes % self.memory])
            self.plain_changes[:, self.passes % self.memory] = step
        self.residual = residual

    def _secant(self) -> tuple[Array, Array]:
        """The mix of recent steps that best cancels the residual, and whether it goes the residual's way."""
        residual = (self.residual * self.scales)[..., None]
        changes = self.residual_changes * self.scales[:, None]
        gram = changes @ changes.swapaxes(1, 2)
        diagonal = gram.reshape(len(gram), -1)[:, :: self.memory + 1]
        diagonal += DAMPING * diagonal + 1e-300
        extrapolation = -(np.linalg.solve(gram, changes @ residual).swapaxes(1, 2) @ self.plain_changes)
        return extrapolation[:, 0], ((extrapolation * self.scales[:, None]) @ residual)[:, 0, 0] > 0
