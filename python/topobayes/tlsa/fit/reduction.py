"""Reduction of a subject's images to sufficient statistics, in one pass over its runs."""

from dataclasses import dataclass

import numpy as np

from ..._core import tlsa as core
from ..._utils.types import Floats
from ...exceptions import Argument, InputError
from ..basis import Basis
from ..data import ImageBatch, Layout, RunEffects, Subject
from ..data.scale_checks import iter_checked_runs
from ..decoding.noise_model import TrainingSample, compute_design_axes

# Decoders learn the noise from an evenly spaced sample of the images.
_SAMPLE_VALUE_BUDGET, _MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE = 8_000_000, 160, 768


@dataclass(frozen=True)
class ReducedSubject:
    """A subject's sufficient statistics, and the data needed for its results."""

    data: core.SubjectData
    geometry: core.TiledGeometry
    basis: Basis
    layout: Layout
    unmixing: Floats | None = None
    """(C, R): maps the activity of the design's orthonormal directions to minimum-norm weights."""
    training: TrainingSample | None = None
    run_effects: RunEffects | None = None


def reduce_subject(subject: Subject, basis: Basis, neighbor: ReducedSubject | None = None) -> ReducedSubject:
    """Read `subject`. If its coordinates are those of `neighbor`, the two share their tiles."""
    coords = subject.layout.coords
    is_shared = neighbor is not None and np.array_equal(neighbor.layout.coords, coords)
    geometry = neighbor.geometry if neighbor and is_shared else basis.build_geometry(coords)
    reduced = (_copy_images if subject.columns is None else _reduce_by_design)(subject, basis, geometry)
    squares = reduced.data.total_squares
    if squares == 0:
        raise InputError(f"{subject.name} is all zeros; expected images with some signal")
    if not 1e-60 < squares < 1e70:
        raise InputError(f"{subject.name} has a sum of squares of {squares:.3g}; rescale it to nearer 1")
    return reduced


def _copy_images(subject: Subject, basis: Basis, geometry: core.TiledGeometry) -> ReducedSubject:
    data, first = basis.allocate_subject_data(geometry, subject.layout.coords, subject.n_images), 0
    for run in iter_checked_runs(subject):
        data.set_rows(first, run.images)
        first += len(run.images)
    return ReducedSubject(data, geometry, basis, subject.layout)


def _reduce_by_design(subject: Subject, basis: Basis, geometry: core.TiledGeometry) -> ReducedSubject:
    layout, n_images, n_features = subject.layout, subject.n_images, len(subject.layout.coords)
    sample_size = min(n_images, _MAX_SAMPLE_SIZE, max(_SAMPLE_VALUE_BUDGET // n_features, _MIN_SAMPLE_SIZE))
    sampled_rows = np.arange(sample_size) * n_images // sample_size
    sample_indices = np.full(n_images, -1)
    sample_indices[sampled_rows] = np.arange(sample_size)
    sample = np.empty((sample_size, n_features), np.float32)

    # A last column of ones sums the images too.
    design = np.ones((n_images, len(layout.design_offset) + 1))
    products, squares, effects, first = np.zeros((design.shape[1], n_features)), 0.0, [], 0
    for run in iter_checked_runs(subject):
        rows = slice(first, first + len(run.images))
        design[rows, :-1] = run.design
        run_products = np.zeros_like(products)
        squares += core.accumulate_products(
            design[rows], run.images, run_products, sample, sample_indices[rows].tolist()
        )
        products += run_products
        effects.append(_compute_run_effects(run, run_products[:-1]))
        first = rows.stop

    design = design[:, :-1]
    axes = compute_design_axes(design)
    if not axes.size:
        raise InputError(
            f"the design of {subject.name} is all zeros; omit ", Argument("design"), " to fit without one"
        )
    projected = _combine_rows(axes, products[:-1])
    data = basis.allocate_subject_data(geometry, layout.coords, len(projected))
    data.set_rows(0, projected)
    data.set_remainder(n_images, squares)
    unmixing: Floats = (
        axes if axes.shape[0] == axes.shape[1] else np.linalg.pinv((design @ axes).T @ design).astype(float)
    )
    training = TrainingSample(
        design, products[:-1], products[-1] / n_images, sample, sampled_rows, layout.units[sampled_rows]
    )
    return ReducedSubject(data, geometry, basis, layout, unmixing, training, RunEffects.concatenate(effects))


def _compute_run_effects(run: ImageBatch, products: Floats) -> RunEffects:
    """`RunEffects.from_run(run)`, from XᵀY where that saves a second pass over the images."""
    if run.design is None or len(run.units) == 1 or np.ptp(run.units) > 0:
        return RunEffects.from_run(run)
    axes = compute_design_axes(run.design)
    images = _combine_rows(axes, products).astype(np.float32)
    return RunEffects((run.design @ axes).T @ run.design, images, run.units[: len(images)])


def _combine_rows(axes: Floats, rows: Floats) -> Floats:
    """Return `axes.T @ rows` from the core, since NumPy's idle BLAS threads would spin during the fit."""
    result = np.zeros((axes.shape[1], rows.shape[1]))
    if result.size:
        core.accumulate_products(axes, rows, result, np.empty((0, 0), np.float32), [-1] * len(rows))
    return result
