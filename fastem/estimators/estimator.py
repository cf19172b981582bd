"""What every estimator does with its settings and attributes."""

import contextlib
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from ..checks import JOBS, Allowed, check_settings
from ..sources.validation import InputRules
from .fits import Attributes
from .inputs import Reader, generator
from .subclasses import SKLEARN, PrivateSteps


class Estimator(BaseEstimator):
    random_state: Any
    n_jobs: int | None

    _allowed: ClassVar[dict[str, Allowed]]
    _private_steps: ClassVar[PrivateSteps] = SKLEARN
    _ignored_overrides: ClassVar[str] = ""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._ignored_overrides = cls._private_steps.ignored_overrides(cls)

    def _generator(self, random_state: Any) -> np.random.Generator:
        """From the seed that one call was given, or else from the estimator's own."""
        return generator(self.random_state if random_state is None else random_state)

    def _reader_for(self, rules: InputRules, width: int) -> Reader:
        """Of rows that must have the fit's columns."""
        if self.n_jobs is not None:
            check_settings(vars(self), {"n_jobs": JOBS})
        return Reader(self, rules, width)

    def _publish(self, attributes: Attributes) -> None:
        for name, value in attributes.items():
            setattr(self, name, value)

    def _forget(self, *names: str) -> None:
        for name in vars(self).keys() & names:
            delattr(self, name)

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments as they are, as scikit-learn asks."""
        self._publish({name: value for name, value in arguments.items() if name != "self"})

    def _require_supported(self) -> None:
        if self._ignored_overrides:
            raise TypeError(self._ignored_overrides)

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Check the settings, and undo every change to the estimator if what follows fails."""
        self._require_supported()
        check_settings(vars(self), self._allowed)
        before = dict(vars(self))
        try:
            with np.errstate(all="ignore"):
                yield
        except BaseException:
            self._forget(*vars(self))
            self.__dict__.update(before)
            raise
