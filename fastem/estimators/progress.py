"""Progress bars."""

import contextlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from ..components.batches import Array
from ..solving import Progress


def bar(total: int | None, title: str, unit: str, verbose: int) -> Any:
    if not verbose:  # even a disabled bar would start a thread
        return contextlib.nullcontext(SimpleNamespace(update=lambda count=1: None))
    from tqdm.auto import tqdm

    return tqdm(total=total, desc=title, unit=unit)


@contextlib.contextmanager
def fit_progress(title: str, verbose: int, interval: int) -> Iterator[Progress]:
    """Level 1 shows a bar. Level 2 also keeps a line for each step towards the start, and for each interval."""
    if not verbose:
        yield Progress()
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

        yield Progress(start, iteration)
