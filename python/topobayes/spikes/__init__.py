"""Decoding position, or any binned variable, from spikes."""

from .behavior import Behavior
from .data.marks import MarkedSpikes
from .data.spike_trains import FlatSpikes
from .decoder import SpikeDecoder
from .decoding import decode
from .evaluation import Evaluation, cross_validate, evaluate
from .replay import Replay, ReplayControl, extend_to_bursts, find_bursts, score_replay
from .results import Decoded
from .settings import DecoderSettings
from .simulation import Recording, simulate_recording
from .state_space.grid import Grid
from .state_space.paths import linearize
from .state_space.track_graph import TrackGraph
from .stream import Stream, StreamResult
from .trigger import Trigger
from .unit_statistics import compute_unit_statistics

__all__ = [
    "Behavior",
    "Decoded",
    "DecoderSettings",
    "Evaluation",
    "FlatSpikes",
    "Grid",
    "MarkedSpikes",
    "Recording",
    "Replay",
    "ReplayControl",
    "SpikeDecoder",
    "Stream",
    "StreamResult",
    "TrackGraph",
    "Trigger",
    "compute_unit_statistics",
    "cross_validate",
    "decode",
    "evaluate",
    "extend_to_bursts",
    "find_bursts",
    "linearize",
    "score_replay",
    "simulate_recording",
]
