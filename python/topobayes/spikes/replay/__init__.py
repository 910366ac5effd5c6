"""Finding and testing decoded sequences in bursts of spikes."""

from .bursts import extend_to_bursts, find_bursts
from .control import ReplayControl
from .result import Replay
from .scoring import score_replay

__all__ = ["Replay", "ReplayControl", "extend_to_bursts", "find_bursts", "score_replay"]
