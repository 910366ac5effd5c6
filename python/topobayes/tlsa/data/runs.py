"""A batch of cleaned images, and its sufficient statistics for contrasts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._utils.types import Floats, Ints

RANK_TOLERANCE = 1e-8  # singular values below this fraction of the largest count as zero


def compute_column_space(matrix: Floats) -> Floats:
    """Return an orthonormal basis (n, rank) of the columns of `matrix`, independent of their scales."""
    norms = np.linalg.norm(matrix, axis=0)
    vectors, values, _ = np.linalg.svd(matrix / np.where(norms > 0, norms, 1), full_matrices=False)
    return vectors[:, values > RANK_TOLERANCE * values.max(initial=0)]


def is_in_span(vector: Floats, basis: Floats) -> bool:
    """Return whether `vector` is a linear combination of the orthonormal columns of `basis`."""
    return bool(np.linalg.norm(vector - basis @ (basis.T @ vector)) <= 1e-6 * np.linalg.norm(vector))


def group_rows(units: Ints) -> list[Ints]:
    """Return the row indices of each distinct value of `units`, in increasing order of the values."""
    order = np.argsort(units, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(units[order])) + 1)


@dataclass(frozen=True)
class ImageBatch:
    """One cleaned run, or a batch of independent maps or trials."""

    images: Floats  # (n, V)
    design: Floats | None  # (n, C)
    units: Ints  # (n,): the independent unit of each image


@dataclass(frozen=True)
class RunEffects:
    """At most C rows for each run, with the same least-squares effects as its images Y and design X = QR."""

    design: Floats  # QᵀX
    images: NDArray[np.float32]  # QᵀY
    units: Ints  # the run of each row

    @classmethod
    def from_run(cls, run: ImageBatch) -> "RunEffects":
        """Reduce a run that has a design."""
        assert run.design is not None
        groups, parts = group_rows(run.units), []
        for rows in groups:
            design, images = run.design[rows], run.images if len(groups) == 1 else run.images[rows]
            if len(rows) > 1:
                q = compute_column_space(design)
                design, images = q.T @ design, q.T @ images
            parts.append(cls(design, images.astype(np.float32), run.units[rows[: len(design)]]))
        return cls.concatenate(parts)

    @classmethod
    def concatenate(cls, parts: Sequence["RunEffects"]) -> "RunEffects":
        """Stack the rows of several runs."""
        return cls(*map(np.concatenate, zip(*((part.design, part.images, part.units) for part in parts))))
