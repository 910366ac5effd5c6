"""A decoder's hyperparameters."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from .._core import spikes as core

Dynamics: TypeAlias = Literal["random_walk", "momentum", "switching"] | None
DYNAMICS: tuple[Dynamics, ...] = (None, "random_walk", "momentum", "switching")  # in the core's order
SWITCHING_MODES = ("stationary", "continuous", "fragmented", "nonspatial")
DEFAULT_JUMP_RATE = core.DEFAULT_JUMP_RATE


@dataclass(frozen=True)
class DecoderSettings:
    """The hyperparameters of a fitted `SpikeDecoder`, given or learned.

    Attributes
    ----------
    smoothing
        The standard deviation of the rate maps' Gaussian kernel along each axis, in position units.
    shrinkage
        Seconds at its mean rate that are added to each unit in each bin.
    tempering
        The power to which the likelihood is raised.
    prior_exponent
        The prior is occupancy to this power: 0 is flat. Not used with a given prior.
    diffusion
        The variance per second along each axis; on a categorical axis, changes per second.
        None except for random walk and momentum dynamics.
    jump_rate
        Jumps per second to a bin drawn from the prior.
    position_noise
        The standard deviation, along each axis, of the animal's position about the one that its spikes
        represent. It calibrates a decoder that uses modes of movement, and is otherwise None.
    """

    smoothing: tuple[float, ...]
    shrinkage: float
    tempering: float
    prior_exponent: float
    diffusion: tuple[float, ...] | None
    jump_rate: float
    position_noise: tuple[float, ...] | None = None
