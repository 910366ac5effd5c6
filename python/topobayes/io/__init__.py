"""Readers of spikes, position, epochs and BIDS studies: NWB, Phy, MATLAB, NumPy, spreadsheets and text.

Each reader logs what it took from a file, and what it left out, to the logger ``topobayes.io``.
"""

from .bids import read_bids
from .epochs import read_epochs
from .marks import read_marks
from .matlab import DecoderInputs, TLSAInputs, read_decoder_inputs, read_tlsa_inputs
from .paths import read_path
from .position import Position, read_position
from .spikes import read_spikes
from .tracks import read_track

__all__ = [
    "DecoderInputs",
    "Position",
    "TLSAInputs",
    "read_bids",
    "read_decoder_inputs",
    "read_epochs",
    "read_marks",
    "read_path",
    "read_position",
    "read_spikes",
    "read_tlsa_inputs",
    "read_track",
]
