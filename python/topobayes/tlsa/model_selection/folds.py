"""Splitting a study by run or by subject."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._utils.types import Floats, Ints
from ..._utils.validation import check_choice, check_integer
from ...exceptions import Argument, InputError, ParameterError
from ..data.designs import Design
from ..data.features import ArrayFeatures, Features, FeatureSpace, VoxelFeatures
from ..data.subject import Subject, build_single_run_error

_CACHE_BYTES = 1 << 30
_MIN_SHARED_FRACTION = (
    0.25  # of the first subject's features; with less, the subjects are in different spaces
)


class Fold(NamedTuple):
    """The runs of each subject that one fold trains on, and those that it holds out."""

    train_units: list[Ints]
    test_units: list[Ints]


def split_study(
    subjects: Sequence[Subject], by: str | None, folds: int | None, max_folds: int
) -> tuple[str, list[Fold]]:
    """Return the unit that is held out, and the folds, to which runs or subjects are assigned round-robin."""
    check_choice("by", by, "run", "subject", None)
    units = [np.unique(subject.units[subject.rows]) for subject in subjects]
    n_runs, shortest = min(zip(map(len, units), subjects), key=lambda pair: pair[0])
    by = by or ("run" if n_runs > 1 or len(subjects) == 1 else "subject")
    n_units = n_runs if by == "run" else len(subjects)
    if n_units < 2 and by == "run":
        raise build_single_run_error(f"{shortest.name} has one run, so none can be held out", shortest.kind)
    if n_units < 2:
        raise InputError(Argument("by", "subject"), " needs several subjects, but there is only one")
    folds = min(n_units, max_folds) if folds is None else check_integer("folds", folds, 2)
    if folds > n_units:
        raise ParameterError("folds", folds, f"at most {n_units}, since there are only {n_units} {by}s")
    indices = [np.arange(len(u)) if by == "run" else np.full(len(u), k) for k, u in enumerate(units)]
    pairs = [(u, index % folds) for u, index in zip(units, indices)]
    return by, [Fold([u[f != k] for u, f in pairs], [u[f == k] for u, f in pairs]) for k in range(folds)]


def cache_images(subjects: Sequence[Subject]) -> list[Subject]:
    """Read the subjects' voxels into memory, up to `_CACHE_BYTES`. Each fold rereads the rest."""
    cached, n_bytes = [], 0
    for subject in subjects:
        n_bytes += 8 * len(subject.units) * len(subject.layout.coords)
        if isinstance(subject.features, VoxelFeatures) and n_bytes <= _CACHE_BYTES:
            [images] = subject.features.read_batches([np.arange(len(subject.units))])
            subject = replace(
                subject, features=ArrayFeatures(images, subject.features.space, always_copy=True)
            )
        cached.append(subject)
    return cached


def restrict_to_common_features(subjects: Sequence[Subject]) -> list[Subject]:
    """Resample each subject, by nearest neighbour, to the first subject's features that all subjects have."""
    from scipy.spatial import KDTree

    reference = subjects[0].layout.coords
    nearest, is_shared = [], np.ones(len(reference), bool)
    for subject in subjects:
        coords, grid = subject.layout.coords, subject.layout.grid
        # A point is in a mask if it lies within one of its voxels. Other features must coincide.
        extent = np.ptp(coords, axis=0)
        scale = (
            np.linalg.inv(grid.affine[:3, :3]).T if grid else np.diag(1e3 / np.where(extent > 0, extent, 1))
        )
        distances, indices = KDTree(coords @ scale).query(reference @ scale, p=np.inf)
        nearest.append(np.arange(len(coords)) if np.array_equal(coords, reference) else indices)
        is_shared &= distances <= 0.5 + 1e-6
    if is_shared.mean() < _MIN_SHARED_FRACTION:
        raise InputError(
            f"only {is_shared.sum()} of the {len(reference)} features of {subjects[0].name} are shared;"
            " decoding across subjects needs one space, such as MNI or one montage"
        )
    space = FeatureSpace(reference[is_shared])
    return [
        replace(s, features=_FeatureSubset(s.features, i[is_shared], space))
        for s, i in zip(subjects, nearest)
    ]


@dataclass(frozen=True)
class _FeatureSubset:
    features: Features
    indices: Ints
    space: FeatureSpace

    def read_batches(self, batches: Sequence[Ints]) -> Iterator[Floats]:
        return (images.take(self.indices, axis=1) for images in self.features.read_batches(batches))


def pool_subjects(subjects: Sequence[Subject]) -> Subject:
    """Concatenate subjects on common features, so that their differences count as noise."""
    matrix = np.concatenate([subject.design_rows for subject in subjects])
    design = Design(matrix, subjects[0].columns or (), np.ones(len(matrix), bool), None)
    sizes = [size for subject in subjects for size in subject.batch_sizes]
    units, features = (
        np.repeat(np.arange(len(sizes)), sizes),
        _PooledRuns(subjects, subjects[0].features.space),
    )
    return Subject("the training subjects", subjects[0].kind, features, units, design)


@dataclass(frozen=True)
class _PooledRuns:
    """The cleaned runs of several subjects. They can only be read whole and in order."""

    subjects: Sequence[Subject]
    space: FeatureSpace

    def read_batches(self, batches: Sequence[Ints]) -> Iterator[Floats]:
        runs = (run.images for subject in self.subjects for run in subject.iter_runs())
        for rows in batches:
            parts = [next(runs)]
            while sum(map(len, parts)) < len(rows):  # runs of one image are read in batches
                parts.append(next(runs))
            yield np.concatenate(parts)
