"""The channels that ``topobayes live`` publishes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._utils.types import Bools, Floats
from ..exceptions import Argument, InputError, ParameterError
from ..spikes import Grid, Stream, Trigger
from ..spikes.conversion import get_axis_names
from ..spikes.stream import StreamResult


def get_channel_labels(ndim: int, regions: list[str]) -> list[str]:
    """Return the names of the columns of `to_estimate_samples`."""
    estimates = [f"{axis}_{kind}" for kind in ("mean", "map", "sd") for axis in get_axis_names(ndim)]
    return ["time", *estimates, "n_spikes", "n_units", "observed", *(f"p_{name}" for name in regions)]


def to_estimate_samples(result: StreamResult, has_regions: bool) -> Floats:
    """Return a row for each window."""
    columns: list[ArrayLike] = [result.times, result.mean, result.map, result.spread]
    columns += [result.n_spikes, result.n_units, result.observed]
    return np.column_stack([*columns, result.region_probability] if has_regions else columns)


class EstimateEncoder:
    """Converts the results of `stream` to samples: estimates, regions, modes, and any trigger.

    `trigger_region` is one of the stream's `regions`, and `trigger_arguments` are those of `Trigger`.
    """

    def __init__(
        self,
        stream: Stream,
        regions: list[str],
        trigger_region: str | None,
        trigger_arguments: dict[str, Any],
    ) -> None:
        self._has_modes, self._trigger = len(stream.mode_names) > 1, None
        self._has_regions, self.trigger_count = bool(regions), 0
        self.labels = get_channel_labels(stream.grid.coordinate_count, regions)
        self.labels += [f"mode_{name}" for name in stream.mode_names if self._has_modes]
        if trigger_region is not None:
            if trigger_region not in regions:
                raise ParameterError("trigger", trigger_region, "the name of a region")
            self._trigger = Trigger(stream, region_index=regions.index(trigger_region), **trigger_arguments)
            self.labels.append("trigger")

    def encode(self, result: StreamResult) -> Floats:
        """Return a row for each window, with a column for each of `labels`."""
        columns: list[ArrayLike] = [to_estimate_samples(result, self._has_regions)]
        if self._has_modes:
            columns.append(result.mode_probability)
        if self._trigger:
            columns.append(fired := self._trigger.update(result))
            self.trigger_count += int(fired.sum())
        return np.column_stack(columns)


def parse_region_masks(texts: list[str], grid: Grid) -> dict[str, Bools]:
    """Return the bins whose centres lie in each ``NAME=LOW:HIGH,...``. Boxes of one name are merged."""
    masks: dict[str, Bools] = {}
    centers = (
        grid.track.get_points(grid.centers[0]).T if grid.track else np.meshgrid(*grid.centers, indexing="ij")
    )
    periods = [None] * len(centers) if grid.track else grid.period
    for text in texts:
        name, _, box = text.partition("=")
        try:
            limits = [(float(low), float(high)) for low, high in (side.split(":") for side in box.split(","))]
        except ValueError:
            limits = []
        if not name or len(limits) != grid.coordinate_count:
            example = ",".join(["20:40"] * grid.coordinate_count)
            raise ParameterError("region", text, f"a range for each axis, as in goal={example}")
        inside = [_is_in_range(x, *bounds, period) for x, bounds, period in zip(centers, limits, periods)]
        mask = np.all(inside, axis=0)
        if not mask.any():
            extent = ",".join(
                f"{edges[0]:g}:{edges[-1]:g}"
                for edges in (np.sort(grid.track.nodes.T) if grid.track else grid.edges)
            )
            raise InputError(Argument("region", text), f" contains no bin centre. The model covers {extent}")
        masks[name] = masks.get(name, False) | mask
    return masks


def _is_in_range(centers: Floats, low: float, high: float, period: float | None) -> Bools:
    if period is None:
        return (low <= centers) & (centers <= high)
    return ((centers - low) % period <= (high - low) % period) | (high - low >= period)
