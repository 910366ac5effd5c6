"""Simulated imaging studies with known sources."""

from dataclasses import dataclass

import numpy as np

from .._utils.types import Floats
from .._utils.validation import check_integer, check_positive
from .basis import Basis
from .estimator import TLSA

_WIDTH_RANGE_VOXELS = (1.5, 3.0)
_CANDIDATES_PER_CENTER = 30
_MAX_CENTER_RADIUS = 0.8  # as a fraction of the ellipsoid's


@dataclass(frozen=True, eq=False)
class SimulatedStudy:
    """The result of `simulate_study`. Lists have one item for each of the S subjects.

    Attributes
    ----------
    images : list of (N, V) arrays
        The sources' signal plus noise.
    coords : (V, D) array
        In voxels.
    design : list of (N, C) arrays, or None
        Standard normal covariates.
    centers : (S, K, D) array
        Each subject's true centres, in voxels.
    widths : (K,) array
        Each Gaussian's standard deviation, in voxels.
    weights : (S, C, K) array
        The true weights; (S, N, K) with no design.
    """

    images: list[Floats]
    coords: Floats
    design: list[Floats] | None
    centers: Floats
    widths: Floats
    weights: Floats

    def center_errors(self, model: TLSA) -> Floats:
        """Return the distance (S, K) from each true centre to its matching centre in `model`, in voxels."""
        from scipy.optimize import linear_sum_assignment

        errors = []
        for true_centers, fit in zip(self.centers, model.subjects_):
            distances = np.linalg.norm(true_centers[:, None] - fit.centers, axis=2)
            errors.append(distances[linear_sum_assignment(distances)])
        return np.array(errors)


def simulate_study(
    n_sources: int = 8,
    n_subjects: int = 3,
    shape: tuple[int, ...] = (24, 24, 20),
    n_images: int = 60,
    n_covariates: int | None = 4,
    noise: float = 1.0,
    jitter: float = 0.3,
    seed: int = 0,
) -> SimulatedStudy:
    """Simulate Gaussian sources, 1.5 to 3 voxels wide, in an ellipsoid of voxels.

    Parameters
    ----------
    n_sources, n_subjects, n_images : int
        K, S and the number N of images for each subject.
    shape : tuple of int
        The ellipsoid's bounding box, in voxels.
    n_covariates : int or None
        The columns of each subject's standard normal design. With None, each image has its own weights.
    noise : float
        The standard deviation of the white noise. That of the weights is 1.
    jitter : float
        The standard deviation of each subject's centres around the group's, in voxels.
    seed : int
        The seed of the random generator.

    Returns
    -------
    SimulatedStudy
        The data and the true parameters.
    """
    n_sources, n_subjects = check_integer("n_sources", n_sources), check_integer("n_subjects", n_subjects)
    n_images = check_integer("n_images", n_images)
    row_count = n_images if n_covariates is None else check_integer("n_covariates", n_covariates)
    noise, jitter = (
        check_positive("noise", noise, allow_zero=True),
        check_positive("jitter", jitter, allow_zero=True),
    )
    sizes, rng = np.array([check_integer("shape", size) for size in shape]), np.random.default_rng(seed)

    box = np.argwhere(np.ones(sizes)).astype(float)
    radius = np.linalg.norm((2 * box + 1) / sizes - 1, axis=1)
    coords = box[radius <= 1]
    template = _sample_separated_points(box[radius <= max(_MAX_CENTER_RADIUS, radius.min())], n_sources, rng)
    centers = template + rng.normal(0, jitter, (n_subjects, *template.shape))
    widths, weights = (
        rng.uniform(*_WIDTH_RANGE_VOXELS, n_sources),
        rng.normal(size=(n_subjects, row_count, n_sources)),
    )
    design = None if n_covariates is None else list(rng.normal(size=(n_subjects, n_images, row_count)))
    images = []
    for index in range(n_subjects):
        basis = Basis("spatial").compute_images(np.column_stack([centers[index], np.log(widths)]), coords)
        activity = weights[index] if design is None else design[index] @ weights[index]
        images.append(activity @ basis + rng.normal(0, noise, (n_images, len(coords))))
    return SimulatedStudy(images, coords, design, centers, widths, weights)


def _sample_separated_points(voxels: Floats, count: int, rng: "np.random.Generator") -> Floats:
    """Return `count` points in `voxels`, each the random candidate farthest from the earlier points."""
    candidates = rng.choice(voxels, (count, _CANDIDATES_PER_CENTER)) + rng.uniform(
        -0.5, 0.5, (count, 1, voxels.shape[1])
    )
    points = candidates[:, 0].copy()
    for k in range(1, count):
        distances = np.linalg.norm(candidates[k, :, None] - points[:k], axis=2).min(axis=1)
        points[k] = candidates[k, distances.argmax()]
    return points
