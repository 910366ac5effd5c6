"""The state of a fit in a file, with fingerprints of its settings and data to reject any others."""

import os
import time
from pathlib import Path
from typing import Any

import numpy as np

from ..._utils.archive import Arrays, load_archive, save_archive
from ..._utils.types import Floats, PathLike
from ...exceptions import Argument, InputError, ParameterError
from ..basis import Basis
from ..data import Subject
from ..fit.executor import SubjectExecutor
from ..fit.reduction import ReducedSubject
from ..fit.state import FitConfig, FitState, GroupPrior, GroupState, SubjectState

_ARCHIVE_KIND = "TLSA checkpoint"

# The file format: each record's stored name, its class, and the stored keys of its fields, in order.
# The strings are fixed by archive version 1, whatever the classes and their fields are called.
_RECORD_FORMATS: dict[str, tuple[Any, str]] = {
    "Plan": (FitConfig, "prior coupled original confined noise_shape noise_rate"),
    "Progress": (FitState, "subjects group objective converged caution previous"),
    "GroupPrior": (GroupPrior, "mean precision lower upper coupling_shape coupling_rate"),
    "GroupState": (GroupState, "parameters coupling bound"),
    "SubjectState": (
        SubjectState,
        "parameters curvature noise_precision ridge damping bound evidence inflation",
    ),
}
_PROBE_KEY, _COORDS_KEY, _DATA_KEY, _SUBJECT_COUNT_KEY = "probe", "places", "contents", "number of subjects"
_CUSTOM_BASIS = "a function"

_MIN_COMPUTE_TO_WRITE_RATIO = 20
_FINGERPRINT_TOLERANCE = 1e-9  # relative; other processors and BLAS libraries round differently


class Checkpoint:
    """The checkpoint at `path`. The constructor checks all that can be checked without reading an image.

    `options` are the validated arguments of `TLSA`, by name.
    """

    def __init__(
        self, path: PathLike, options: dict[str, Any], basis: Basis, subjects: list[Subject]
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ParameterError("checkpoint", path, "the path of a file")
        self._path, self._subjects, self._next_write_time = Path(path), subjects, 0.0
        directory = self._path.resolve().parent
        if self._path.is_dir() or not (directory.is_dir() and os.access(directory, os.W_OK)):
            raise ParameterError("checkpoint", path, "a file in a directory that exists and is writable")
        options = options | {"basis": basis.family if basis.is_gaussian else _CUSTOM_BASIS}
        self._settings = {name: np.asarray(value).tolist() for name, value in options.items()}
        max_iterations = self._settings.pop("max_iterations")
        self._settings[_SUBJECT_COUNT_KEY] = len(subjects)
        self._fingerprints: Arrays = {}
        self._saved = self._load_state(max_iterations) if self._path.exists() else None

    def resume_fit(self, executor: SubjectExecutor) -> tuple[FitConfig, FitState] | None:
        """Return the saved state, if there is one, after checking that the subjects are the same."""
        if self._saved:
            self._check_fingerprints(_COORDS_KEY, list(executor.map(_fingerprint_coords)), "features")
            actual = list(executor.map(_fingerprint_data, probe=self._fingerprints[_PROBE_KEY]))
            self._check_fingerprints(_DATA_KEY, actual, "images, design or basis function")
        return self._saved

    def save_state(
        self, executor: SubjectExecutor, config: FitConfig, state: FitState, force: bool = False
    ) -> None:
        """Replace the file. Unless `force`, skip a write that would slow the fit by over 5%."""
        if not self._fingerprints:
            probe = state.group.parameters
            self._fingerprints = {
                _PROBE_KEY: probe,
                _COORDS_KEY: np.array(list(executor.map(_fingerprint_coords))),
                _DATA_KEY: np.array(list(executor.map(_fingerprint_data, probe=probe))),
            }
        if force or time.monotonic() >= self._next_write_time:
            start_time, arrays = time.monotonic(), dict(self._fingerprints)
            metadata = {"settings": self._settings, "state": _encode_state([config, state], arrays)}
            save_archive(self._path, _ARCHIVE_KIND, arrays, metadata)
            end_time = time.monotonic()
            self._next_write_time = end_time + _MIN_COMPUTE_TO_WRITE_RATIO * (end_time - start_time)

    def _load_state(self, max_iterations: int) -> tuple[FitConfig, FitState]:
        arrays, metadata = load_archive(self._path, _ARCHIVE_KIND)
        try:
            for name, value in self._settings.items():
                if (saved := metadata["settings"][name]) == value:
                    continue
                if name == _SUBJECT_COUNT_KEY:
                    raise self._create_mismatch_error(f"{saved} subjects, not {value}")
                if isinstance(saved, list) or isinstance(value, list):
                    raise self._create_mismatch_error("another ", Argument(name))
                raise self._create_mismatch_error(Argument(name, saved), f", not {value!r}")
            self._fingerprints = {key: arrays[key] for key in (_PROBE_KEY, _COORDS_KEY, _DATA_KEY)}
            config, state = _decode_state(metadata["state"], arrays)
        except (KeyError, TypeError) as error:
            raise InputError(f"cannot load {self._path}: the checkpoint is incomplete ({error})") from None
        if len(state.objective) > max_iterations:
            raise self._create_mismatch_error(
                f"{len(state.objective)} iterations done, more than ",
                Argument("max_iterations", max_iterations),
            )
        return config, state._replace(objective=tuple(state.objective))

    def _check_fingerprints(self, key: str, fingerprints: list[Floats], description: str) -> None:
        for subject, expected, actual in zip(self._subjects, self._fingerprints[key], fingerprints):
            if not np.allclose(actual, expected, rtol=_FINGERPRINT_TOLERANCE, atol=0):
                raise self._create_mismatch_error(f"other {description} than those of {subject.name}")

    def _create_mismatch_error(self, *difference: str | Argument) -> InputError:
        return InputError(
            f"the checkpoint {self._path} belongs to a fit with ",
            *difference,
            ". To start a new fit, delete it or give another file as ",
            Argument("checkpoint"),
        )


def _fingerprint_array(values: Floats) -> list[float]:
    """Return two positive numbers that depend on the magnitude, order and signs of `values`."""
    flat = values.ravel()
    norm = np.sqrt(np.square(flat).sum())
    pattern = np.cos(np.arange(len(flat)) ** 1.5)
    return [norm, 4 * norm + np.tanh((flat * pattern).sum() / (norm or 1)) * norm]


def _fingerprint_coords(subject: ReducedSubject) -> Floats:
    coords = subject.layout.coords
    return np.array([*coords.shape, *_fingerprint_array(coords)])


def _fingerprint_data(subject: ReducedSubject, *, probe: Floats) -> Floats:
    """Summarize the images by their sum of squares and their weights on the sources `probe` (K, M)."""
    activity, error = subject.data.project(probe, 1.0)
    weights = activity if subject.unmixing is None else subject.unmixing @ activity
    total = subject.data.total_squares
    return np.array([len(subject.layout.units), total, total + error, *_fingerprint_array(weights)])


def _encode_state(value: Any, arrays: Arrays) -> Any:
    """Return `value` in JSON's types, which keep floats exactly, and add its arrays to `arrays`."""
    if isinstance(value, np.ndarray):
        key = f"state/{len(arrays)}"
        arrays[key] = np.ascontiguousarray(value)
        return {"array": key}
    if not isinstance(value, list | tuple):
        return value.item() if isinstance(value, np.generic) else value
    items = [_encode_state(item, arrays) for item in value]
    for name, (record_type, keys) in _RECORD_FORMATS.items():
        if isinstance(value, record_type):
            return {"record": name, "fields": dict(zip(keys.split(), items, strict=True))}
    return items


def _decode_state(value: Any, arrays: Arrays) -> Any:
    """Invert `_encode_state`."""
    if isinstance(value, list):
        return [_decode_state(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    record_type, keys = _RECORD_FORMATS[value["record"]]
    return record_type(*(_decode_state(value["fields"][key], arrays) for key in keys.split()))
