"""Inputs in memory: plain arrays, and EEG or MEG trials."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._utils.types import Bools, Floats
from ..._utils.validation import as_float_array, as_numeric_array
from ..._utils.warnings import emit_warning
from ...exceptions import Argument, DataWarning, InputError, ParameterError
from .features import ArrayFeatures, FeatureSpace
from .layout import Layout
from .observations import Observations
from .subject import Subject

_SENSOR_TYPES = {"eeg", "csd", "mag", "grad", "ecog", "seeg", "dbs", "hbo", "hbr"}
_INTERPOLATION_NEIGHBOR_COUNT = 4
_MAX_HEAD_MOVEMENT_MM = 5


@dataclass(frozen=True, eq=False)
class ArrayImages(Observations):
    """An (N, V) array and the (V, D) coordinates of its columns. Without `runs`, it is one run."""

    images: Any
    coords: Any

    def build_subject(self, name: str, design: Any, fitted: Layout | None) -> Subject:
        images, expected = np.atleast_2d(_as_finite_array(name, self.images)), "(observations, features)"
        if images.ndim != 2 or not images.size:
            hint = ["For trials × channels × times, use Trials"] if images.ndim == 3 else []
            raise ParameterError(name, images.shape, expected, *hint, attribute="shape")
        if self.coords is None:
            raise ParameterError("coords", None, f"the position of each column of {name}")
        coords = as_float_array("coords", self.coords)
        coords = coords[:, None] if coords.ndim == 1 else coords
        if coords.ndim != 2 or not coords.size or len(coords) != images.shape[1]:
            parts: list[str | Argument] = [f"the fit has {len(coords)} features; expected {expected}"]
            if fitted is None:
                parts = [
                    Argument("coords"),
                    f" has shape {coords.shape}; expected {expected} and (features, D)",
                ]
            if len(images) in coords.shape[:1] or images.shape[1] in coords.shape[1:]:
                parts.append(". Is one transposed?")
            raise InputError(Argument(name), f" has shape {images.shape} but ", *parts)
        units, full_design = self._build_units_and_design(name, np.array([len(images)]), design)
        if self.runs is None:  # the rows are not known to be independent
            units = np.zeros_like(units)
        return Subject(name, "array", ArrayFeatures(images, FeatureSpace(coords)), units, full_design)


@dataclass(frozen=True, eq=False)
class Trials(Observations):
    """One subject's EEG or MEG trials, for the spatiotemporal basis. They are not cleaned.

    The features are all times of the first channel, then all times of the next.

    Parameters
    ----------
    data : mne.Epochs, mne.Evoked, list of mne.Evoked, or (N, channels, times) array
        Each ``Evoked`` is one trial, labelled by its comment. Of MNE's objects, the good channels of the
        one sensor type are used.
    positions : (channels, D) array, optional
        The sensor positions. By default those of the ``Epochs``, in head coordinates and millimetres.
    times : (times,) array, optional
        The sample times. By default those of the ``Epochs``, in seconds.
    labels : (N,) sequence, table or False, optional
        The condition of each trial. By default the events of ``Epochs`` with several types; False for none.
    runs : (N,) sequence or table, optional
        The run of each trial. By default the trials are independent.
    ignore : label or collection of labels, optional
        Labels whose trials are excluded.
    """

    data: Any
    positions: Any = None
    times: Any = None

    def build_subject(self, name: str, design: Any, fitted: Layout | None) -> Subject:
        if is_evoked(self.data) or is_evoked_list(self.data):
            return replace(self, data=_stack_evoked(self.data)).build_subject(name, design, fitted)
        trials, channels = self._unpack_epochs(design, fitted) if is_epochs(self.data) else (self, ())
        trials = replace(trials, labels=None) if trials.labels is False else trials
        data = _as_finite_array(name, trials.data)
        if data.ndim != 3 or not data.size:
            raise ParameterError(name, data.shape, "(trials, channels, times)", attribute="shape")
        coords = _build_coords(trials.positions, trials.times, data.shape)
        if fitted and (coords.shape != fitted.coords.shape or not np.allclose(coords, fitted.coords)):
            raise InputError(Argument(name), " does not have the sensor positions and times of the fit")
        units, full_design = trials._build_units_and_design(name, np.array([len(data)]), design)
        features = ArrayFeatures(data.reshape(len(data), -1), FeatureSpace(coords, channels=channels))
        return Subject(name, "trials", features, units, full_design)

    def _unpack_epochs(self, design: Any, fitted: Layout | None) -> tuple["Trials", tuple[str, ...]]:
        """Return these trials as arrays, and the names of their channels."""
        epochs, labels, positions = self.data, self.labels, self.positions
        channels = (fitted and fitted.channels) or _select_channels(epochs)
        if missing := [channel for channel in channels if channel not in epochs.ch_names]:
            raise InputError(f"the epochs lack the fitted channels {missing}")
        picks = [epochs.ch_names.index(channel) for channel in channels]
        if positions is None:
            positions = 1000 * np.array([epochs.info["chs"][pick]["loc"][:3] for pick in picks])
            is_missing = ~np.isfinite(positions).all(axis=1) | ~positions.any(axis=1)
            if is_missing.any():
                channel = channels[is_missing.argmax()]
                raise InputError(f"channel {channel} has no position; call epochs.set_montage first")
            if epochs.get_channel_types(picks[:1]) == ["mag"]:
                positions = _transform_to_head(positions, epochs.info, fitted)
        data = epochs.get_data(picks, verbose="error")  # this drops rejected trials, so it precedes `events`
        if bads := [channel for channel in channels if channel in epochs.info["bads"]]:
            data = _interpolate_channels(
                data, as_float_array("positions", positions), np.isin(channels, bads)
            )
            emit_warning(DataWarning(f"the fitted channels {bads} are marked bad, and are interpolated"))
        names = {code: name for name, code in epochs.event_id.items()}
        if labels is None and design is None and len(names) > 1:
            labels = [names[code] for code in epochs.events[:, 2]]
        times = epochs.times if self.times is None else self.times
        return replace(self, data=data, positions=positions, times=times, labels=labels), channels


def is_epochs(value: object) -> bool:
    """Return whether `value` is MNE's ``Epochs``, without importing MNE."""
    return all(hasattr(value, name) for name in ("get_data", "info", "event_id"))


def is_evoked(value: object) -> bool:
    """Return whether `value` is MNE's ``Evoked``, without importing MNE."""
    return all(hasattr(value, name) for name in ("get_data", "info", "nave", "comment"))


def is_evoked_list(value: object) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0 and all(map(is_evoked, value))


def _stack_evoked(value: Any) -> Any:
    """Return ``Epochs`` with a trial for each ``Evoked``. A channel that is bad in any is bad in all."""
    import mne

    items = [value] if is_evoked(value) else list(value)
    info, times = items[0].info.copy(), items[0].times
    for k, item in enumerate(items):
        if set(item.ch_names) != set(info.ch_names) or not np.array_equal(item.times, times):
            raise InputError(f"Evoked {k} has other channels or times than Evoked 0; expected the same")
    info["bads"] = sorted({channel for item in items for channel in item.info["bads"]})
    data = [item.data[[item.ch_names.index(name) for name in info.ch_names]] for item in items]
    names, codes = np.unique([item.comment or "evoked" for item in items], return_inverse=True)
    events = np.column_stack([np.arange(len(items)), np.zeros_like(codes), codes + 1])
    event_ids = {str(name): code for code, name in enumerate(names, 1)}
    return mne.EpochsArray(np.array(data), info, events, times[0], event_ids, proj=False, verbose="error")


def _transform_to_head(positions: Floats, info: Any, fitted: Layout | None) -> Floats:
    """Convert MEG sensor positions in mm from device to head coordinates. New trials take the fitted ones."""
    transform = np.eye(4) if info["dev_head_t"] is None else info["dev_head_t"]["trans"]
    head_positions = positions @ transform[:3, :3].T + 1000 * transform[:3, 3]
    if fitted is None or not fitted.channels or fitted.coords.shape[1] != 4:
        return head_positions
    fitted_positions = fitted.coords[:: len(fitted.coords) // len(positions), :3]
    distance = np.linalg.norm(head_positions - fitted_positions, axis=1).max()
    # A fit may be in device coordinates, in which the sensors do not move.
    if distance > _MAX_HEAD_MOVEMENT_MM and not np.allclose(positions, fitted_positions):
        problem = f"the sensors are up to {distance:.0f} mm from their fitted positions relative to the head"
        emit_warning(
            DataWarning(f"{problem}. Realign the recording, as mne.preprocessing.maxwell_filter does")
        )
    return fitted_positions


def _interpolate_channels(data: Floats, positions: Floats, is_bad: Bools) -> Floats:
    """Replace the bad channels of `data` by the nearest good ones, weighted by inverse squared distance."""
    if is_bad.all():
        raise InputError("every fitted channel is marked bad in the epochs")
    data, good = data.copy(), np.flatnonzero(~is_bad)
    for channel in np.flatnonzero(is_bad):
        squares = np.square(positions[good] - positions[channel]).sum(axis=1)
        nearest = np.argsort(squares)[:_INTERPOLATION_NEIGHBOR_COUNT]
        data[:, channel] = np.average(data[:, good[nearest]], axis=1, weights=1 / (squares[nearest] + 1e-12))
    return data


def _build_coords(positions: Any, times: Any, shape: tuple[int, ...]) -> Floats:
    if positions is None or times is None:
        raise InputError("Trials of an array needs ", Argument("positions"), " and ", Argument("times"))
    positions, times = as_float_array("positions", positions), as_float_array("times", times)
    if positions.ndim != 2 or len(positions) != shape[1]:
        raise ParameterError("positions", positions.shape, f"({shape[1]} channels, D)", attribute="shape")
    if times.shape != shape[2:]:
        raise ParameterError("times", times.shape, f"{shape[2:]}, the last axis of data", attribute="shape")
    return np.column_stack([np.repeat(positions, len(times), axis=0), np.tile(times, len(positions))])


def _select_channels(epochs: Any) -> tuple[str, ...]:
    types = dict(zip(epochs.ch_names, epochs.get_channel_types()))
    channels = tuple(n for n in types if types[n] in _SENSOR_TYPES and n not in epochs.info["bads"])
    good_types = sorted({types[name] for name in channels})
    # Planar gradiometers come in pairs at one position, so no function of position describes them.
    if len(good_types) != 1 or good_types == ["grad"]:
        raise InputError(
            f"the epochs have good sensors of types {good_types}; expected one type, other than planar"
            " gradiometers. Select it with epochs.copy().pick('eeg') or pick('mag')"
        )
    return channels


def _as_finite_array(name: str, value: Any) -> NDArray[Any]:
    """Return `value` in its own dtype. Only a non-finite sum triggers the elementwise check."""
    array = as_numeric_array(name, value)
    with np.errstate(all="ignore"):
        if array.dtype.kind == "f" and not np.isfinite(array.sum()):
            as_float_array(name, array)
    return array
