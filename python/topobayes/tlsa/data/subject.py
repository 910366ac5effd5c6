"""A subject: the information needed to read and clean its runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._utils.types import Bools, Floats, Ints
from ...exceptions import Argument, InputError
from .cleaning import Cleaning, warn_of_baseline_jump
from .designs import Design
from .features import Features
from .layout import Layout
from .runs import ImageBatch, compute_column_space, group_rows

MAPS_HINT = (". If the images are statistic maps, use ", Argument("Maps"))
_IMAGES_PER_BATCH = 64


def build_single_run_error(problem: str, kind: str) -> InputError:
    """Return an error for a subject of this `kind` that needs several runs."""
    hint = (", or ", Argument("runs"), "=range(n) if all n are independent") if kind == "array" else ()
    return InputError(f"{problem}. Give the run of each image", *hint)


@dataclass(frozen=True, eq=False)
class Subject:
    """One subject's N stored images, read lazily. A pickle holds the paths of files, not their voxels."""

    name: str
    kind: str  # "array", "scans", "maps" or "trials"
    features: Features
    units: Ints  # (N,): the index of each image's run, or of the image if independent; -1 excludes it
    design: Design | None = None
    cleaning: Cleaning | None = None
    confounds: Sequence[Floats] | None = None  # (volumes, n) for each run
    participants: tuple[str, ...] = ()  # the BIDS subject or the file of each map, if all have one
    is_censored: Bools | None = None  # (N,): volumes that enter neither the cleaning nor the fit

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The names of the design's columns."""
        return self.design.columns if self.design else None

    @cached_property
    def rows(self) -> Ints:
        """The indices of the fitted images, in the order of the runs."""
        return np.concatenate([self._filter_included(rows) for rows in self._batches])

    @property
    def n_images(self) -> int:
        """The number of fitted images."""
        return len(self.rows)

    @property
    def batch_sizes(self) -> list[int]:
        """The number of fitted images in each run or batch."""
        return [len(self._filter_included(rows)) for rows in self._batches]

    @property
    def design_rows(self) -> Floats:
        """The cleaned design (n_images, C) of the fitted images."""
        return self._cleaned_design[0][self.rows]

    @cached_property
    def layout(self) -> Layout:
        """The description that a fit stores. The first access reads the files to select their voxels."""
        space, design, span = self.features.space, self.design_rows, np.zeros((0, 0))
        if self.design:
            span = compute_column_space(design.T @ compute_column_space(design))
        return Layout(
            name=self.name,
            kind=self.kind,
            coords=space.coords,
            units=self.units[self.rows],
            columns=self.columns,
            design_span=np.ascontiguousarray(span),
            design_offset=self._cleaned_design[1],
            cleaning=self.cleaning,
            grid=space.grid,
            voxels=space.voxels,
            left_out=space.left_out,
            channels=space.channels,
            participants=tuple(self.participants[row] for row in self.rows) if self.participants else (),
            n_volumes=int((self.units >= 0).sum()),
        )

    def iter_runs(self) -> Iterator[ImageBatch]:
        """Read and clean one run at a time."""
        design = self._cleaned_design[0]
        for rows, images in zip(self._batches, self.features.read_batches(self._batches)):
            if self.cleaning:
                if not self.units.any():
                    warn_of_baseline_jump(self.name, images)
                self.cleaning.clean_run(images, self._build_nuisance_basis(rows))
            included = self._filter_included(rows)
            if len(included) < len(rows):
                images = images[np.searchsorted(rows, included)]
            yield ImageBatch(images, design[included] if self.design else None, self.units[included])

    def select_units(self, units: Ints) -> "Subject":
        """Return this subject with only the runs `units`, on the same features."""
        return replace(self, units=np.where(np.isin(self.units, units), self.units, -1))

    def check_runs(self) -> None:
        """Reject labels that exclude every image, and runs that are too short to clean."""
        if not self._batches:
            raise InputError(f"{self.name} has no image to fit: every label is missing or ignored")
        for rows in self._batches if self.cleaning else ():
            if len(rows) < (rank := self._build_nuisance_basis(rows).shape[1]) + 2:
                problem = f"run {self.units[rows[0]] + 1} of {self.name} has {len(rows)} volumes, too few"
                raise InputError(f"{problem} to remove {rank} baseline, drift and confound terms", *MAPS_HINT)

    def check_design(self) -> None:
        """Reject a design whose effects the cleaning would remove."""
        if self.cleaning and self.design:
            design = self._cleaned_design[0][np.concatenate(self._batches)]
            if (np.ptp(design, axis=0) <= 1e-8 * np.abs(self.design.matrix).max(axis=0)).all():
                problem = f"the design of {self.name} does not vary within any run, apart from drift and"
                raise InputError(f"{problem} confounds, so cleaning would remove its effects", *MAPS_HINT)

    @cached_property
    def _batches(self) -> list[Ints]:
        """The rows to read together. A run is read whole, since its ignored volumes enter the cleaning."""
        units = self.units if self.is_censored is None else np.where(self.is_censored, -1, self.units)
        runs = [r for r in group_rows(units) if units[r[0]] >= 0 and len(self._filter_included(r))]
        if self.cleaning or len(runs) < 2 or (self.design and max(map(len, runs)) > 1):
            return runs
        # Without a design each image has its own weights, so the input order is preserved.
        rows = np.sort(np.concatenate(runs))
        return np.split(rows, range(_IMAGES_PER_BATCH, len(rows), _IMAGES_PER_BATCH))

    def _filter_included(self, rows: Ints) -> Ints:
        return rows[self.design.is_included[rows]] if self.design else rows

    def _build_nuisance_basis(self, rows: Ints) -> Floats:
        assert self.cleaning
        confounds = self.confounds[self.units[rows[0]]] if self.confounds else None
        if self.is_censored is None:
            return self.cleaning.build_nuisance_basis(len(rows), confounds)
        is_kept = ~self.is_censored[self.units == self.units[rows[0]]]
        return self.cleaning.build_nuisance_basis(len(is_kept), confounds, is_kept)

    @cached_property
    def _cleaned_design(self) -> tuple[Floats, Floats]:
        """The design and its offset. Removing the images' nuisance from it keeps the weights unbiased."""
        matrix = self.design.matrix if self.design else np.zeros((len(self.units), 0))
        if not (self.cleaning and self.design):
            return matrix, np.zeros(matrix.shape[1])
        cleaned, all_rows = np.zeros_like(matrix), np.concatenate(self._batches)
        for rows in self._batches:
            nuisance = self._build_nuisance_basis(rows)
            cleaned[rows] = matrix[rows] - nuisance @ (nuisance.T @ matrix[rows])
        cleaned[:, np.linalg.norm(cleaned, axis=0) <= 1e-10 * np.linalg.norm(matrix, axis=0)] = 0
        mean = matrix[all_rows].mean(axis=0)
        if ignored_fraction := 1 - self.design.is_included[all_rows].mean():
            # The ignored volumes are one more condition, whose weight follows from Σ mean_c w_c = 0.
            cleaned += mean
            return cleaned - np.outer(1 - cleaned.sum(axis=1), mean / ignored_fraction), np.zeros_like(mean)
        span = compute_column_space(matrix[all_rows])
        has_intercept = np.allclose(span @ span.sum(axis=0), 1)
        return (cleaned + mean, np.zeros_like(mean)) if has_intercept else (cleaned, mean)
