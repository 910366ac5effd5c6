"""Plots of a fitted TLSA model. Sources are numbered from 1 in labels, and indexed from 0 in arguments.

Each function draws on `ax`, or on a new figure, and returns the axes.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._utils.types import Floats, Ints
from .._utils.validation import as_float_array, check_integer
from ..exceptions import Argument, InputError, ParameterError
from ..tlsa import TLSA, CrossDecoded, SubjectFit
from ._common import BLUE, GREY, Axes, draw_confusion_matrix, escape_mathtext, get_axes

_MAX_LABELLED_ROWS, _MAX_ANNOTATED_CLASSES = 30, 12
_MAX_LATTICE_RATIO = 6  # of distinct coordinates to a lattice's side; with more, features are scattered
_MAX_CELLS_PER_AXIS = 1000


def views(model: TLSA) -> list[str]:
    """Return the pairs of spatial axes along which the features vary: three for a brain, one for a slice."""
    extents = np.ptp(_get_spatial_coords(model, None), axis=0)
    varying = [name for name, extent in zip("xyz", extents) if extent > 1e-6 * extents.max()]
    return [view for view in ("yz", "xz", "xy") if set(view) <= set(varying)]


def sources(
    model: TLSA, view: str | None = None, *, subject: int | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each source as a circle of one standard deviation, over a projection of the imaged region.

    Parameters
    ----------
    view : str, optional
        The horizontal and the vertical axis, such as "xz". By default, the last of `views`.
    subject : int, optional
        The index of the subject whose sources are drawn. By default, the group's.
    """
    from matplotlib.patches import Circle

    fit = model.group_ if subject is None else _get_subject(model, subject)
    if not fit.family.is_gaussian:
        raise InputError(Argument("model"), " has a custom basis with no centres; use projection instead")
    ax, axes, edges, cells = _prepare_projection(model, subject, view, ax)
    depth = np.bincount(cells, minlength=(len(edges[0]) - 1) * (len(edges[1]) - 1)).astype(float)
    depth, limit = np.where(depth > 0, depth, np.nan), depth.max()
    _draw_cells(ax, edges, depth, cmap="Greys", vmin=-2 * limit, vmax=14 * limit)
    max_opaque_width = min(np.ptp(edges[0]), np.ptp(edges[1])) / 10
    for k in np.argsort(-fit.widths):
        center, colour = tuple(fit.centers[k, axes]), f"C{k}"
        opacity = min(1, max_opaque_width / fit.widths[k])  # broad sources fade, so that they hide no others
        style = {"facecolor": (colour, 0.4 * opacity**3), "edgecolor": (colour, opacity), "linewidth": 0.9}
        ax.add_artist(Circle(center, fit.widths[k], **style))
        ax.text(center[0], center[1], str(k + 1), ha="center", va="center_baseline", fontsize=8, clip_on=True)
    return ax


def projection(
    model: TLSA,
    values: ArrayLike,
    view: str | None = None,
    *,
    subject: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the signed maximum-intensity projection of an image.

    Parameters
    ----------
    values : (V,) array
        A value for each feature, such as a contrast's map.
    view : str, optional
        As in `sources`.
    subject : int, optional
        The index of the subject whose features `values` is on. By default, 0.
    """
    image = as_float_array("values", values)
    if image.shape != (n_features := len(_get_spatial_coords(model, subject)),):
        raise ParameterError("values", image.shape, f"({n_features},), one per feature", attribute="shape")
    ax, _, edges, cells = _prepare_projection(model, subject, view, ax)
    maxima, minima = np.full((2, (len(edges[0]) - 1) * (len(edges[1]) - 1)), np.nan)
    np.fmax.at(maxima, cells, image)
    np.fmin.at(minima, cells, image)
    limit = np.abs(image).max() or 1
    strongest = np.asarray(np.where(maxima >= -minima, maxima, minima))
    _draw_cells(ax, edges, strongest, cmap="coolwarm", vmin=-limit, vmax=limit)
    return ax


def scalp_map(model: TLSA, source: int, *, ax: Axes | None = None) -> Axes:
    """Draw a spatiotemporal source of the group over the sensors, seen from above with x to the right."""
    from scipy.interpolate import RBFInterpolator

    sensors, _, image = _evaluate_source(model, source)
    projected = _project_sensors(sensors)
    radii = np.linspace(0, 1.05 * np.linalg.norm(projected, axis=1).max(), 30)
    angles = np.linspace(0, 2 * np.pi, 91)
    x, y = np.outer(radii, np.cos(angles)), np.outer(radii, np.sin(angles))
    values = RBFInterpolator(projected, image.max(axis=1))(np.column_stack([x.ravel(), y.ravel()])).clip(0)
    ax = get_axes(ax)
    ax.contourf(x, y, values.reshape(x.shape), levels=np.linspace(0, values.max() or 1, 13), cmap="Reds")
    ax.plot(*projected.T, ".", color="black", markersize=2.5)
    ax.plot(x[-1], y[-1], color=GREY, linewidth=1, clip_on=False)
    ax.set(aspect="equal", title=f"source {source + 1}")
    ax.set_axis_off()
    return ax


def time_course(model: TLSA, source: int, *, ax: Axes | None = None) -> Axes:
    """Draw a spatiotemporal source at its strongest sensor, times its mean weight in each condition."""
    _, times, image = _evaluate_source(model, source)
    names, rows = _compute_mean_weights(model)
    if names is None:
        names, rows = ["mean"], rows.mean(axis=0, keepdims=True)
    ax = get_axes(ax)
    ax.axhline(0, color=GREY, linewidth=0.6)
    lines = ax.plot(times, np.outer(image[image.max(axis=1).argmax()], rows[:, source]))
    ax.legend(lines, list(map(escape_mathtext, names)), fontsize="x-small", frameon=False)
    ax.set(xlabel="time", ylabel="amplitude")
    return ax


def weights(model: TLSA, *, ax: Axes | None = None) -> Axes:
    """Draw each source's weight in each condition, averaged over subjects, or in each of their images."""
    names, rows = _compute_mean_weights(model)
    ax = get_axes(ax)
    limit = np.quantile(np.abs(rows), 0.995) or 1
    extent = (0.5, rows.shape[1] + 0.5, len(rows) + 0.5, 0.5)
    image = ax.imshow(
        rows, "RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest", extent=extent
    )
    ax.figure.colorbar(image, ax=ax, label="weight", pad=0.02)
    ax.set(xlabel="source", ylabel="image" if names is None else "")
    ax.locator_params(integer=True, min_n_ticks=1)
    ax.locator_params("x", nbins=25)
    if names and len(names) <= _MAX_LABELLED_ROWS:
        ax.set_yticks(np.arange(len(names)) + 1, map(escape_mathtext, names))
    return ax


def convergence(model: TLSA, *, ax: Axes | None = None) -> Axes:
    """Draw the gain in the objective since the first iteration."""
    objective = np.asarray(model.objective_)
    ax = get_axes(ax)
    ax.plot(np.arange(len(objective)) + 1, objective - objective[0], ".-", color=BLUE)
    ax.set(xlabel="iteration", ylabel="gain in objective")
    ax.locator_params("x", integer=True, min_n_ticks=1)
    return ax


def class_confusion(decoded: CrossDecoded, *, ax: Axes | None = None) -> Axes:
    """Draw the percentage of each condition's held-out images that was decoded as each condition."""
    ax = get_axes(ax)
    ticks = np.arange(len(decoded.classes))
    fractions = draw_confusion_matrix(ax, decoded.confusion, np.arange(len(ticks) + 1) - 0.5, top=1)
    if len(ticks) <= _MAX_LABELLED_ROWS:
        ax.set_xticks(
            ticks, map(escape_mathtext, decoded.classes), rotation=40, ha="right", rotation_mode="anchor"
        )
        ax.set_yticks(ticks, map(escape_mathtext, decoded.classes))
    for (true, predicted), fraction in np.ndenumerate(
        fractions.filled(0) if len(ticks) <= _MAX_ANNOTATED_CLASSES else np.empty((0, 0))
    ):
        colour = "white" if fraction > 0.55 else "black"
        ax.text(true, predicted, f"{100 * fraction:.0f}", ha="center", va="center", fontsize=8, color=colour)
    ax.set(xlabel="true", ylabel="decoded", ylim=(len(ticks) - 0.5, -0.5))
    return ax


def _get_subject(model: TLSA, subject: int | None) -> SubjectFit:
    if check_integer("subject", subject or 0, minimum=0) >= len(model.subjects_):
        raise ParameterError("subject", subject, f"an index below {len(model.subjects_)}")
    return model.subjects_[subject or 0]


def _get_spatial_coords(model: TLSA, subject: int | None) -> Floats:
    """Return the spatial coordinates of a subject's features."""
    fit = _get_subject(model, subject)
    return fit.layout.coords[:, :-1] if fit.family.has_time_axis else fit.layout.coords


def _prepare_projection(
    model: TLSA, subject: int | None, view: str | None, ax: Axes | None
) -> tuple[Axes, list[int], list[Floats], Ints]:
    """Return labelled axes, the view's coordinate indices, a 2-D lattice's edges, and each feature's cell."""
    valid_views = views(model)
    if not valid_views or (view and view not in valid_views and view[::-1] not in valid_views):
        raise ParameterError("view", view, f"two axes along which the features vary, from {valid_views}")
    view = view or valid_views[-1]
    coords, axes = _get_spatial_coords(model, subject), ["xyz".index(name) for name in view]
    side_length = len(coords) ** (1 / (3 if len(valid_views) == 3 else 2))
    edges, index = [], []
    for values in coords[:, axes].T:
        steps = np.diff(np.unique(np.round(values / np.ptp(values), 6))) * np.ptp(values)
        is_lattice = len(steps) < _MAX_LATTICE_RATIO * side_length
        step = np.median(steps) if is_lattice else np.ptp(values) / side_length
        step = max(step, np.ptp(values) / _MAX_CELLS_PER_AXIS)
        index.append(np.round((values - values.min()) / step).astype(np.int64))
        edges.append(values.min() + step * (np.arange(index[-1].max() + 2) - 0.5))
    ax = get_axes(ax)
    unit = " (mm)" if _get_subject(model, subject).layout.grid else ""
    ax.set(xlabel=view[0] + unit, ylabel=view[1] + unit, aspect="equal")
    return ax, axes, edges, index[0] * (len(edges[1]) - 1) + index[1]


def _draw_cells(ax: Axes, edges: list[Floats], values: NDArray[Any], **style: Any) -> None:
    ax.pcolormesh(*edges, values.reshape(len(edges[0]) - 1, -1).T, rasterized=True, **style)
    ax.use_sticky_edges = False
    ax.margins(0.03)


def _compute_mean_weights(model: TLSA) -> tuple[list[str] | None, Floats]:
    columns, arrays = model.subjects_[0].layout.columns, [fit.weights for fit in model.subjects_]
    return (None, np.concatenate(arrays)) if columns is None else (list(columns), np.mean(arrays, axis=0))


def _evaluate_source(model: TLSA, source: int) -> tuple[Floats, Floats, Floats]:
    """Return the first subject's sensors and times, and a group source as (sensors, times)."""
    if not model.group_.family.has_time_axis:
        raise InputError(
            Argument("model"), " has no time axis; expected ", Argument("basis", "spatiotemporal")
        )
    if check_integer("source", source, minimum=0) >= model.n_sources:
        raise ParameterError("source", source, f"an index below {model.n_sources}")
    coords = model.subjects_[0].layout.coords
    sensors, sensor = np.unique(coords[:, :-1], axis=0, return_inverse=True)
    times, time = np.unique(coords[:, -1], return_inverse=True)
    image = np.zeros((len(sensors), len(times)))
    image[sensor.ravel(), time] = model.group_.basis(coords)[source]
    return sensors, times, image


def _project_sensors(sensors: Floats) -> Floats:
    """Return the azimuthal equidistant projection (n, 2) of `sensors`, centred on the vertex."""
    if sensors.shape[1] < 2:
        raise InputError("the sensors lie along one axis; a scalp map needs two or three")
    centred = sensors - sensors.mean(axis=0)
    if sensors.shape[1] == 2 or not np.ptp(sensors[:, 2]):
        return centred[:, :2]
    # The sphere |r − c|² = R² is linear in c and R² − |c|².
    terms = np.column_stack([2 * centred, np.ones(len(centred))])
    x, y, z = (centred - np.linalg.lstsq(terms, (centred**2).sum(axis=1), rcond=None)[0][:-1]).T[:3]
    projected = np.arctan2(np.hypot(x, y), z) * np.exp(1j * np.arctan2(y, x))
    return np.column_stack([projected.real, projected.imag])
