"""Small, picklable values that the loop and the subjects exchange.

The core takes and returns them as plain tuples, so the order of the fields matters.
"""

from typing import NamedTuple

from ..._utils.types import Floats


class SubjectPrior(NamedTuple):
    """The priors and bounds of one subject's sources and noise."""

    means: Floats
    precision: Floats
    lower: Floats
    upper: Floats
    confined: bool
    noise_shape: float
    noise_rate: float


class SubjectState(NamedTuple):
    """One subject's sources and noise. Its weights follow from them and its data."""

    parameters: Floats
    curvature: Floats
    noise_precision: float
    ridge: float
    damping: float
    bound: float
    log_likelihood_gain: float

    inflation: float
    """φ, which divides the log-likelihood, so that `noise_precision` holds τ / φ. 0 until it is measured."""


class GroupPrior(NamedTuple):
    """The priors and bounds of the group's sources and of the coupling."""

    mean: Floats
    precision: Floats
    lower: Floats
    upper: Floats
    coupling_shape: float
    coupling_rate: Floats


class GroupState(NamedTuple):
    """The group's sources and the coupling."""

    parameters: Floats
    coupling: Floats
    bound: float


class Extent(NamedTuple):
    """The bounding box (D,) of a subject's features, their spacing (D,), and their number."""

    lower: Floats
    upper: Floats
    spacing: Floats
    n_features: int


class FitConfig(NamedTuple):
    """The values that are constant across iterations."""

    prior: GroupPrior
    coupled: bool
    original: bool
    confined: bool
    noise_shape: float
    noise_rate: float


class FitState(NamedTuple):
    """The values that change between iterations. With a `FitConfig`, they form a checkpoint."""

    subjects: list[SubjectState]
    group: GroupState
    objective: tuple[float, ...] = ()
    converged: bool = False

    backoff_iterations: int = 0
    """The remaining iterations without extrapolation, after it overshot."""

    previous: list[SubjectState] | None = None
    """With the original updates, the states at whose sources the weights are solved."""

    @property
    def bound(self) -> float:
        """The variational bound at this state."""
        return self.group.bound + sum(subject.bound for subject in self.subjects)

    @property
    def log_likelihood_gain(self) -> float:
        """The log-likelihood gained over a model with no sources."""
        return sum(subject.log_likelihood_gain for subject in self.subjects)
