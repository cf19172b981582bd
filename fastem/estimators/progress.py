"""Progress bars."""

import contextlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

from ..families.family import Array


def bar(total: int | None, title: str, unit: str, verbose: int) -> Any:
    if not verbose:  # even a disabled bar would start a thread
        return contextlib.nullcontext(SimpleNamespace(update=lambda count=1: None))
    from tqdm.auto import tqdm

    return tqdm(total=total, desc=title, unit=unit)


class Reporter(NamedTuple):
    start: Callable[[str], None] = lambda step: None  # told of each step towards the start
    iteration: Callable[[int, Array, Array], None] | None = None  # the loop's callback


@contextlib.contextmanager
def fit_reporter(title: str, verbose: int, interval: int) -> Iterator[Reporter]:
    """Level 1 shows a bar. Level 2 also keeps a line for each step towards the start, and for each interval."""
    if not verbose:
        yield Reporter()
        return
    with bar(None, title, "it", verbose) as shown:

        def keep(line: str) -> None:
            if verbose > 1:
                shown.write(f"{line} after {shown.format_dict['elapsed']:.2f} s")

        def start(step: str) -> None:
            shown.set_postfix_str(f"start, {step}")
            keep(f"start, {step}")

        def iteration(passes: int, objective: Array, parameters: Array) -> None:
            shown.set_postfix_str(f"objective {objective.max():.6f}", refresh=passes % interval == 0)
            shown.update()
            if passes % interval == 0:
                keep(f"iteration {passes}: objective {objective.max():.6f}")

        yield Reporter(start, iteration)
