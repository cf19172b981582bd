"""Progress bars."""

import contextlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from ..families.family import Array


def bar(total: int | None, title: str, unit: str, verbose: int) -> Any:
    if not verbose:  # even a disabled bar would start a thread
        return contextlib.nullcontext(SimpleNamespace(update=lambda count=1: None))
    from tqdm.auto import tqdm

    return tqdm(total=total, desc=title, unit=unit)


@contextlib.contextmanager
def iteration_reporter(title: str, verbose: int, interval: int) -> Iterator[Callable[[int, Array, Array], None] | None]:
    """A callback for the loop. Level 1 shows a bar, and level 2 also keeps a line for each interval."""
    if not verbose:
        yield None
        return
    with bar(None, title, "it", verbose) as shown:

        def report(passes: int, objective: Array, points: Array) -> None:
            shown.set_postfix_str(f"objective {objective.max():.6f}", refresh=passes % interval == 0)
            shown.update()
            if verbose > 1 and passes % interval == 0:
                shown.write(
                    f"iteration {passes}: objective {objective.max():.6f} after {shown.format_dict['elapsed']:.2f} s"
                )

        yield report
