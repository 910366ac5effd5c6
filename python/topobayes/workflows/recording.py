"""Loading the spikes, position and intervals that a command's options name."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._utils.types import Floats
from ..exceptions import Argument, InputError, ParameterError
from ..io import Position, read_epochs, read_marks, read_position, read_spikes
from ..spikes import MarkedSpikes
from ..spikes.data.intervals import as_intervals, merge_intervals
from ..spikes.data.marked_trains import convert_training_spikes
from ..spikes.data.spike_trains import SpikeTrains, as_spike_trains
from .log import use_option_names

_SPAN_PATTERN = re.compile(r"\s*(\d+\.?\d*)\s*[-:]\s*(\d+\.?\d*)\s*")


@dataclass(frozen=True)
class SpikeInput:
    """The arguments of `read_spikes`, and comma-separated lists of the data checks to skip."""

    paths: list[Path]
    select: str | None
    tick_rate: float | None
    labels: str | None
    allow_restart: bool
    skip_checks: list[str] | None = None
    is_clusterless: bool = False

    @property
    def name(self) -> str:
        """The names of the files, for a report."""
        return ", ".join(path.resolve().name for path in self.paths)

    def load_marks(self) -> MarkedSpikes:
        """Return the unsorted spikes of the one path."""
        if len(self.paths) > 1 or self.labels or self.allow_restart:
            raise InputError(
                "--clusterless takes one --spikes, and neither --unit-labels nor --allow-restart"
            )
        with use_option_names(select="--spike-select", tick_rate="--spike-rate"):
            return read_marks(self.paths[0], self.select, tick_rate=self.tick_rate)

    def load_trains(self) -> SpikeTrains:
        """Return the spikes of all `paths`, grouped by unit or by component of their marks."""
        names: list[Any] = [name.strip() for text in self.skip_checks or () for name in text.split(",")]
        if self.is_clusterless:
            return convert_training_spikes(self.load_marks(), skip_checks=names)
        with use_option_names(select="--spike-select", tick_rate="--spike-rate", labels="--unit-labels"):
            spikes = read_spikes(
                self.paths,
                self.select,
                tick_rate=self.tick_rate,
                labels=self.labels,
                allow_restart=self.allow_restart,
            )
            return as_spike_trains(spikes, skip_checks=names)


@dataclass(frozen=True)
class PositionInput:
    """The arguments of `read_position`, and the seconds to subtract from its times."""

    path: Path | None
    select: str | None
    tick_rate: float | None
    individual: str | None
    min_confidence: float | None
    clock_offset: float | None = None

    def load_position(self, spikes: SpikeInput) -> Position:
        """Return the position in `path` or, if that is None, in the first file of `spikes`."""
        path, argument = self.path or spikes.paths[0], Argument("position", "FILE")
        if not self.path and path.suffix.lower() not in (".nwb", ".mat", ".npz"):
            raise InputError(f"{path} contains only spikes. Give the position with ", argument)
        if not math.isfinite(offset := self.clock_offset or 0.0):
            raise ParameterError("clock_offset", offset, "a finite number of seconds")
        try:
            with use_option_names(select="--position-select", tick_rate="--position-rate"):
                position = read_position(
                    path,
                    self.select,
                    tick_rate=self.tick_rate,
                    individual=self.individual,
                    min_confidence=self.min_confidence,
                )
        except ValueError as error:
            if self.path:
                raise
            raise InputError(f"{error}\nIf the position is in another file, use ", argument) from error
        return replace(position, times=position.times - offset) if offset else position


@dataclass(frozen=True)
class IntervalInput:
    """The `text` of the parameter `name`: a file for `read_epochs`, or spans as in "0-600,900-1500"."""

    name: str
    text: str | None
    select: str | None
    tick_rate: float | None
    labels: str | None

    @property
    def path(self) -> Path | None:
        """The file that `text` may name."""
        return Path(self.text) if self.text else None

    def load_intervals(self) -> Floats | None:
        """Return the (n, 2) intervals in their given order."""
        prefix = f"--{self.name.removesuffix('s')}"
        options = {"select": f"{prefix}-select", "tick_rate": f"{prefix}-rate", "labels": f"{prefix}-labels"}
        matches = [_SPAN_PATTERN.fullmatch(span) for span in (self.text or "").split(",")]
        if self.text is not None and not all(matches):
            with use_option_names(**options):
                intervals = read_epochs(self.text, self.select, tick_rate=self.tick_rate, labels=self.labels)
            return as_intervals(self.name, intervals)
        if given := [option for name, option in options.items() if getattr(self, name) is not None]:
            raise InputError(f"{given[0]} applies to a file. Name it with ", Argument(self.name, "FILE"))
        if self.text is None:
            return None
        return as_intervals(self.name, np.array([match.groups() for match in matches if match], float))

    def load_epochs(self) -> Floats | None:
        """Return the intervals sorted, with overlapping ones merged."""
        intervals = self.load_intervals()
        return None if intervals is None else merge_intervals(intervals)
