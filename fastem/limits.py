"""What a fit needs of its data, and the most that it will take on."""

from .sources.source import Rows, Source
from .sources.validation import grouped_by_pattern, require_observed

MOST_COMPONENTS = 2**16  # a tile's responsibilities then take about 50 MB
MOST_PARAMETERS = 2**26  # 512 MB, of which a fit holds several copies
MOST_STATES = 2**12  # a pass then holds 400 MB of transitions


def require_rows(n_components: int, counted: float) -> None:
    if counted < max(2, n_components):
        raise ValueError(
            f"Fitting needs at least 2 rows, and one for each component, but n_components={n_components} "
            f"and n_samples={counted:.0f} (rows of zero weight do not count)."
        )


def ready_to_fit(source: Source, n_components: int) -> Source:
    require_rows(n_components, source.summary.counted.min())
    if not source.summary.has_missing:
        return source
    require_observed(source)
    return grouped_by_pattern(source)[0] if isinstance(source, Rows) and source.summary.n_sets == 1 else source


def require_room(k: int, d: int, numbers: int) -> None:
    if k > MOST_COMPONENTS:
        raise ValueError(f"n_components is {k}, and the limit is {MOST_COMPONENTS}.")
    if numbers > MOST_PARAMETERS:
        raise ValueError(
            f"{k} components on {d} columns need {numbers:,} numbers here, and the limit is {MOST_PARAMETERS:,}. "
            "Use fewer components, columns or starts, or covariance_type='diag'."
        )


def require_states(states: int) -> None:
    if states > MOST_STATES:
        raise ValueError(f"n_components is {states}, and the limit for a hidden Markov model is {MOST_STATES}.")
