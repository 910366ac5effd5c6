from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._utils.types import Bools, Floats, Ints

DEFAULT_JUMP_RATE: float

class StateSpace: ...

class Axis:
    def __init__(self, centers: Sequence[float], period: float, is_categorical: bool, /) -> None: ...

class GridSpace(StateSpace):
    def __init__(self, axes: Sequence[Axis], /) -> None: ...

class TrackGeometry:
    """Track points are records with the fields `edge` and `offset`."""

    def __init__(self, nodes: Floats, edges: Ints, /) -> None: ...
    def project(self, points: Floats, /) -> NDArray[Any]: ...
    def project_trajectory(
        self, points: Floats, weights: Floats, is_continuation: Bools, /
    ) -> NDArray[Any]: ...
    def compute_distances(self, a: NDArray[Any], b: NDArray[Any], /) -> Floats: ...

class TrackSpace(StateSpace):
    def __init__(self, geometry: TrackGeometry, bin_counts: Ints, /) -> None: ...

def grow_support(grid: StateSpace, pass_counts: Ints, margin: int, /) -> NDArray[np.uint8]: ...
def label_components(space: StateSpace, is_supported: Bools, /) -> Ints: ...
def smooth_maps(
    space: StateSpace,
    is_supported: Bools,
    deviations: Floats,
    maps: Floats,
    reverse_modes: Sequence[int] = (0,),
) -> None: ...

class ObservationSource:
    @property
    def epoch_offsets(self) -> Ints: ...

class SpikeTrainSource(ObservationSource):
    def __init__(
        self, times: list[Floats], valid: list[Floats | None], epochs: Floats, window: float, step: float
    ) -> None: ...
    def compute_centers(self) -> Floats: ...

def view_dense_counts(counts: NDArray[Any], /) -> ObservationSource: ...
def select_spikes(
    ticks: ArrayLike, units: ArrayLike, is_selected: ArrayLike, tick_rate: float, /
) -> tuple[Floats, NDArray[np.int32]]: ...

class ModeParameters:
    def __init__(
        self,
        probabilities: Floats,
        velocities: Floats,
        diffusion_scales: Floats,
        switch_rates: Floats,
        reverse_modes: Ints,
        /,
    ) -> None: ...

class Model:
    def __init__(
        self, space: StateSpace, rates: NDArray[Any], modes: ModeParameters = ..., mode_rates: ArrayLike = ()
    ) -> None: ...
    def list_unmapped_units(self) -> list[int]: ...

class PipelineConfig:
    window: float
    step: float
    dynamics: int
    def __init__(
        self,
        window: float,
        step: float,
        tempering: ArrayLike,
        prior: ArrayLike,
        *,
        dynamics: int = 0,
        diffusion: ArrayLike = (),
        jump_rate: float = ...,
        marginalizes_modes: bool = False,
        is_conditional: bool = False,
        position_noise: ArrayLike = (),
        nonspatial_rates: ArrayLike = (),
    ) -> None: ...
    def count_modes(self, model: Model, /) -> int: ...

class MarkQuantizer:
    def __init__(
        self, group_ids: Ints, offsets: Ints, scales: Floats, centroids: Floats, thresholds: Floats, /
    ) -> None: ...
    def find_components(self, group_ids: Ints, marks: Floats, /) -> Ints: ...

class Decoder:
    def __init__(
        self,
        model: Model,
        filter_config: PipelineConfig,
        smoother_config: PipelineConfig,
        unit_ids: Sequence[int],
        quantizer: MarkQuantizer | None,
        /,
    ) -> None: ...
    def get_config(self, is_causal: bool, /) -> PipelineConfig: ...
    def with_overrides(
        self,
        *,
        window: float | None = None,
        step: float | None = None,
        tempering: float | None = None,
        jump_rate: float | None = None,
        dynamics: int | None = None,
        diffusion: Sequence[float] | None = None,
        prior: Sequence[float] | None = None,
        unit_ids: Sequence[int] | None = None,
        mode_speeds: ArrayLike = (),
        dwell_times: ArrayLike = (),
    ) -> Decoder: ...

def decode(
    model: Model,
    config: PipelineConfig,
    source: ObservationSource,
    *,
    causal: bool = False,
    silent_is_nan: bool = False,
    posterior: bool = False,
    levels: Sequence[float] = (),
    truth: Ints | None = None,
    evidence: bool = False,
    path: bool = False,
) -> dict[str, NDArray[Any]]: ...

class StreamOptions:
    def __init__(
        self,
        tick_rate: float,
        start_tick: int,
        lateness: float,
        horizon: float | None,
        capacity: int,
        regions: Sequence[float],
    ) -> None: ...

class StreamResult:
    map: Floats
    mean: Floats
    spread: Floats
    posterior: Floats | None
    mode_probability: Floats
    region_probability: Floats
    times: Floats
    end_ticks: Ints
    n_spikes: Floats
    n_units: Ints
    observed: Bools
    def __len__(self) -> int: ...

class SharedStream:
    def __init__(
        self, decoder: Decoder, options: StreamOptions, is_growable: bool, single_region: bool, /
    ) -> None: ...
    def push(self, ticks: object, ids: object, /) -> bool:
        """Return False, with nothing done, unless both are contiguous int64 arrays of one size."""
    def push_marks(self, ticks: Ints, group_ids: Ints, marks: Floats, /) -> None: ...
    def advance(self, now_tick: int, posterior: bool, /) -> StreamResult: ...
    def push_counts(self, counts: NDArray[Any], posterior: bool, /) -> StreamResult: ...
    def get_posterior(self) -> Floats: ...
    def mark_gap(self, start_tick: int, stop_tick: int, /) -> None: ...
    def reset(self, start_tick: int, /) -> None: ...
    def get_lost_spikes(self) -> tuple[int, int, int]: ...

class ReplayTrack:
    def __init__(self, rates: Floats, centers: Floats, periods: ArrayLike, is_possible: Bools, /) -> None: ...

def score_events(
    tracks: Sequence[ReplayTrack],
    source: ObservationSource,
    starts: Floats,
    window: float,
    score: int,
    kinds: Sequence[int],
    shuffles: int,
    seed: int,
    band: float,
    min_windows: int,
    min_units: int,
    max_p_value: float,
) -> NDArray[Any]:
    """Return one record for each event, with the fields of the C++ EventScores."""

def compute_track_evidence(
    tracks: Sequence[ReplayTrack], source: ObservationSource, window: float, /
) -> NDArray[Any]:
    """Return (events, tracks) records, with the fields of the C++ TrackEvidence."""

def test_spatial_information(
    sample_bins: Ints, spike_samples: Sequence[Ints], shift_count: int, /
) -> Floats: ...

class Trigger:
    def __init__(
        self, window: float, step: float, threshold: float, min_rate: float, refractory: float, /
    ) -> None: ...
    def process_windows(
        self,
        region_probability: Floats,
        mode_probability: Floats,
        spike_counts: Floats,
        is_observed: Bools,
        /,
    ) -> Bools: ...
    def reset(self) -> None: ...
