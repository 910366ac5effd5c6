"""Topographic latent source analysis (TLSA) of brain images."""

from ..exceptions import ConvergenceWarning
from .data import Maps, Scans, Trials
from .decoding.posteriors import CovariatePosterior
from .decoding.volume_decoder import VolumeDecoder
from .estimator import TLSA
from .model_selection.cross_validation import CrossDecoded, SourceCounts, choose_n_sources, cross_decode
from .model_selection.stability import estimate_stability
from .results import GroupFit, SubjectFit
from .simulation import SimulatedStudy, simulate_study
from .stats.contrasts import Contrast
from .stats.networks import Network

__all__ = [
    "TLSA",
    "Contrast",
    "ConvergenceWarning",
    "CovariatePosterior",
    "CrossDecoded",
    "GroupFit",
    "Maps",
    "Network",
    "Scans",
    "SimulatedStudy",
    "SourceCounts",
    "SubjectFit",
    "Trials",
    "VolumeDecoder",
    "choose_n_sources",
    "cross_decode",
    "estimate_stability",
    "simulate_study",
]
