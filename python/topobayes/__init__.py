"""Bayesian models of where: position from spikes, and sources from brain images."""

from . import exceptions
from ._core import version as __version__
from ._runtime import RuntimeInfo, c_library, runtime_info
from .spikes import (
    Decoded,
    DecoderSettings,
    Evaluation,
    FlatSpikes,
    Grid,
    Recording,
    Replay,
    SpikeDecoder,
    Stream,
    StreamResult,
    cross_validate,
    decode,
    evaluate,
    extend_to_bursts,
    find_bursts,
    linearize,
    score_replay,
    simulate_recording,
)
from .tlsa import TLSA, Maps, Scans, Trials, choose_n_sources, cross_decode, simulate_study

__all__ = [
    "TLSA",
    "Decoded",
    "DecoderSettings",
    "Evaluation",
    "FlatSpikes",
    "Grid",
    "Maps",
    "Recording",
    "Replay",
    "RuntimeInfo",
    "Scans",
    "SpikeDecoder",
    "Stream",
    "StreamResult",
    "Trials",
    "__version__",
    "c_library",
    "choose_n_sources",
    "cross_decode",
    "cross_validate",
    "decode",
    "evaluate",
    "exceptions",
    "extend_to_bursts",
    "find_bursts",
    "linearize",
    "runtime_info",
    "score_replay",
    "simulate_recording",
    "simulate_study",
]
