"""Pictures of a fit. They need Matplotlib, which the `plot` extra installs. Each draws on `ax`, and returns it."""

from typing import Any

import numpy as np

from .checks import as_positions
from .components.batches import FIRST_SET, Array
from .estimators.latent_classes import LatentClassMixture
from .estimators.likelihood import LikelihoodMixture
from .estimators.selection import GaussianMixtureIC
from .fitted.elliptical import FittedElliptical
from .hmm.base import BaseHMM
from .kernels import sweep
from .sources.validation import InputRules, as_matrix, as_rows, inspect_values

MOST_POINTS = 5000  # beyond this, points merge into a blot, so they are drawn as a shaded grid
MOST_PROFILES = 150  # rows: a taller picture is too long to read
MOST_PAIRED = 10  # columns: a grid of more is too fine to read


def _axes(ax: Any, size: int = 1) -> Any:
    import matplotlib.pyplot as plt

    options: dict[str, Any] = {"figsize": (2.2 * size + 1, 2.2 * size + 1)} if size > 1 else {}
    return plt.subplots(size, size, layout="constrained", **options)[1] if ax is None else ax


def _checked(model: Any, X: Any) -> tuple[FittedElliptical, Array, list[str]]:
    """The mixture, X as an array, and the names of its columns."""
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, BaseHMM):
        raise ValueError(f"A {type(model).__name__} is no mixture. Draw it with plot.states.")
    fitted = model._fitted()
    if not isinstance(fitted, FittedElliptical):
        raise ValueError(f"{type(model).__name__} has no covariances, so it cannot be drawn this way.")
    x = as_matrix(X, InputRules())
    inspect_values(x, fitted.rules)
    model._reader(fitted).check_columns(X, x.shape[1])
    return fitted, x, [str(name) for name in getattr(X, "columns", fitted.column_names())]


def _histogram(ax: Any, fitted: FittedElliptical, values: Array, j: int, bins: Any) -> None:
    values = values[~np.isnan(values)]
    bins = int(np.clip(1.5 * np.sqrt(len(values)), 10, 150)) if bins is None else bins
    heights, edges = np.histogram(values, bins, density=True)
    ax.stairs(heights, edges, fill=True, color="0.85")
    grid = np.linspace(edges[0], edges[-1], 500) * 1.1 - 0.05 * (edges[0] + edges[-1])
    rows = as_rows(grid[:, None], InputRules())
    with np.errstate(all="ignore"):
        job = fitted.normals(sweep.SCORES).of_column(j).job(FIRST_SET, rows.summary)
    parts = np.exp(rows.evaluate(job, sweep.LOG_JOINT)[0])
    noise = fitted.attributes.get("noise_weight_", 0) / (edges[-1] - edges[0])  # spread evenly over the rows' range
    ax.plot(grid, parts.sum(axis=1) + noise, color="black", linewidth=1.8, label="mixture")
    for k, part in enumerate(parts.T):
        ax.plot(grid, part, color=f"C{k}", linewidth=1.2)
    ax.set_ylim(0, min(ax.get_ylim()[1], 2 * heights.max()))


def density(model: Any, X: Any, column: int | str = 0, *, bins: Any = None, ax: Any = None) -> Any:
    """One column's histogram, under the fitted density and its components."""
    fitted, x, names = _checked(model, X)
    j = int(as_positions(column, names)[0])
    ax = _axes(ax)
    _histogram(ax, fitted, x[:, j], j, bins)
    ax.set_xlabel(names[j], parse_math=False, usetex=False)
    ax.set_ylabel("density")
    return ax


def _pair(ax: Any, fitted: FittedElliptical, x: Array, pair: list[int], labels: Array | None) -> None:
    from matplotlib.colors import LogNorm

    points = x[:, pair]
    if labels is not None:
        colours = [f"C{k}" if k >= 0 else "0.7" for k in labels]  # noise is grey
        ax.scatter(*points.T, c=colours, s=np.clip(3000 / len(x), 2, 12), alpha=0.6, linewidths=0)
    else:
        whole = points[~np.isnan(points).any(axis=1)]
        counts, across, up = np.histogram2d(whole[:, 0], whole[:, 1], bins=160)
        ax.pcolormesh(across, up, counts.T, cmap="Greys", norm=LogNorm(0.3, 3 * counts.max()), rasterized=True)
    angles = np.linspace(0, 2 * np.pi, 100)
    circle = 2 * np.stack([np.cos(angles), np.sin(angles)])
    covariances = np.broadcast_to(fitted.covariances_between(pair, pair), (fitted.k, 2, 2))
    for k, (weight, mean, covariance) in enumerate(zip(fitted.weights, fitted.means, covariances, strict=True)):
        if weight > 1e-3 * fitted.weights.max():
            outline = np.linalg.cholesky(covariance) @ circle + mean[pair, None]
            ax.plot(*outline, color=f"C{k}", linewidth=1.6)


def ellipses(model: Any, X: Any, columns: Any = (0, 1), *, ax: Any = None) -> Any:
    """Two columns' points, under each component's ellipse at two standard deviations."""
    fitted, x, names = _checked(model, X)
    pair = as_positions(columns, names).tolist()
    if len(pair) != 2:
        raise ValueError("columns must name two different columns.")
    ax = _axes(ax)
    _pair(ax, fitted, x, pair, model.predict(X) if len(x) <= MOST_POINTS else None)
    ax.set_xlabel(names[pair[0]], parse_math=False, usetex=False)
    ax.set_ylabel(names[pair[1]], parse_math=False, usetex=False)
    return ax


def pairs(model: Any, X: Any, columns: Any = None, *, ax: Any = None) -> Any:
    """`ellipses` for each pair of columns, with `density` on the diagonal. Here `ax` is a square array of axes."""
    fitted, x, names = _checked(model, X)
    chosen = as_positions(range(len(names)) if columns is None else columns, names).tolist()
    if not 2 <= len(chosen) <= MOST_PAIRED:
        raise ValueError(f"pairs draws 2 to {MOST_PAIRED} different columns: choose them with `columns`.")
    grid = np.asarray(_axes(ax, len(chosen)))
    labels = model.predict(X) if len(x) <= MOST_POINTS else None
    if grid.shape != (len(chosen), len(chosen)):
        raise ValueError(f"ax must be a {len(chosen)} by {len(chosen)} array of axes.")
    for (i, j), cell in np.ndenumerate(grid):
        if j > i:
            cell.set_visible(False)
        elif j == i:
            _histogram(cell, fitted, x[:, chosen[j]], chosen[j], None)
            cell.set_yticks([])
        else:
            _pair(cell, fitted, x, [chosen[j], chosen[i]], labels)
            cell.sharex(grid[j, j])
        cell.set_xlabel(names[chosen[j]] if i == len(chosen) - 1 else "", parse_math=False, usetex=False)
        cell.set_ylabel(names[chosen[i]] if i and not j else "", parse_math=False, usetex=False)
    return grid


def profiles(model: Any, *, ax: Any = None) -> Any:
    """The classes of a `LatentClassMixture` side by side: each category's probability, and each other column's mean.

    A mean is shaded from the lowest class's to the highest's.
    """
    if not isinstance(model, LatentClassMixture):
        raise ValueError(f"profiles draws a LatentClassMixture, but not a {type(model).__name__}.")
    fitted = model._fitted()
    rows = fitted.column_profiles()
    if len(rows) > MOST_PROFILES:
        raise ValueError(f"profiles draws up to {MOST_PROFILES} categories and columns, but there are {len(rows)}.")
    if ax is None:
        ax = _axes(None)
        ax.figure.set_size_inches(2.5 + 0.7 * fitted.k, 1 + 0.22 * len(rows))
    shades = [each if is_share else (each - each.min()) / (np.ptp(each) or 1) for _, each, is_share in rows]
    ax.imshow(shades, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (i, k), shade in np.ndenumerate(shades):
        _, values, is_share = rows[i]
        text = f"{values[k]:.2f}" if is_share else f"{values[k]:.3g}"
        ax.text(k, i, text, ha="center", va="center", fontsize="small", color="white" if shade > 0.6 else "black")
    ax.set_yticks(range(len(rows)), [label for label, _, _ in rows], parse_math=False, usetex=False)
    ax.set_xticks(range(fitted.k), [f"{k}\n{weight:.0%}" for k, weight in enumerate(fitted.weights)])
    ax.set_xlabel("class, and its share of the rows")
    return ax


def states(model: Any, X: Any, lengths: Any = None, column: int | str = 0, *, ax: Any = None) -> Any:
    """One column of a hidden Markov model's sequences, over bands in the colours of the states that `predict` gives.

    A long series is drawn in bins of rows: each shows its range, and a blend of its states' colours.
    """
    from matplotlib.colors import to_rgba_array
    from matplotlib.patches import Patch

    if not isinstance(model, BaseHMM):
        raise ValueError(f"states draws a hidden Markov model, but not a {type(model).__name__}.")
    path = model.predict(X, lengths)
    x = as_matrix(X, InputRules())
    names = [str(name) for name in getattr(X, "columns", (f"x{j}" for j in range(x.shape[1])))]
    j = int(as_positions(column, names)[0])
    ax = _axes(ax)

    n = len(x)
    k = model.n_components
    firsts = np.arange(0, n, -(-n // MOST_POINTS))
    sizes = np.diff(firsts, append=n)
    colours = to_rgba_array([f"C{state}" for state in range(k)], alpha=0.35)
    blends = np.column_stack([np.add.reduceat(channel[path], firsts) / sizes for channel in colours.T])
    ax.pcolormesh(np.append(firsts, n) - 0.5, [0, 1], blends[None].clip(0, 1), transform=ax.get_xaxis_transform())
    ranges = np.column_stack([extreme.reduceat(x[:, j], firsts) for extreme in (np.fmin, np.fmax)])
    ax.plot(firsts.repeat(2), ranges.ravel(), color="black", linewidth=0.8)
    ends = np.cumsum(n if lengths is None else lengths)[:-1]
    if len(ends) <= MOST_PROFILES:
        ax.vlines(ends - 0.5, 0, 1, transform=ax.get_xaxis_transform(), color="white")
    if k <= MOST_PAIRED:  # beyond that, the colours repeat
        ax.legend(
            [Patch(color=colour) for colour in colours], map(str, range(k)), title="state", ncols=k, fontsize="small"
        )
    ax.set_xlim(-0.5, n - 0.5)
    ax.set_xlabel("row")
    ax.set_ylabel(names[j], parse_math=False, usetex=False)
    return ax


def convergence(model: Any, *, ax: Any = None) -> Any:
    """The objective after each iteration, of a fitted estimator or a result of `run_em`."""
    model = getattr(model, "best_estimator_", model)
    history = getattr(getattr(model, "monitor_", model), "history", getattr(model, "lower_bounds_", ()))
    if not len(history):
        raise ValueError(f"This {type(model).__name__} has no history: fit it first.")
    ax = _axes(ax)
    ax.plot(np.arange(1, len(history) + 1), history, marker=".")
    ax.set(xlabel="iteration", ylabel="mean log-likelihood" if isinstance(model, LikelihoodMixture) else "objective")
    ax.locator_params(axis="x", integer=True)
    ax.ticklabel_format(axis="y", useOffset=False)
    return ax


def criterion(search: Any, *, ax: Any = None) -> Any:
    """A fitted `GaussianMixtureIC`'s criterion against the number of components, with a line for each structure."""
    if not isinstance(search, GaussianMixtureIC):
        raise ValueError(f"criterion draws a GaussianMixtureIC, but not a {type(search).__name__}.")
    search._winner()
    results = search.results_
    values = search.results_[search.criterion]
    ax = _axes(ax)
    for i, name in enumerate(dict.fromkeys(results["covariance_type"])):
        cells = results["covariance_type"] == name
        ax.plot(
            results["n_components"][cells],
            values[cells],
            label=name,
            color=f"C{i % 7}",
            marker="o^"[i // 7 % 2],
            linestyle=("-", "--")[i // 7 % 2],
            markersize=4,
        )
    ax.scatter(
        results["n_components"][search.best_index_],
        values[search.best_index_],
        s=180,
        facecolors="none",
        edgecolors="black",
        zorder=3,
    )
    ax.set(xlabel="components", ylabel=f"{search.criterion.upper()} (lower is better)")
    ax.locator_params(axis="x", integer=True)
    ax.legend(ncols=2, fontsize="small")
    return ax
