"""NIfTI and Analyze inputs: time series and statistic maps."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ..._formats.bids_entities import check_distinct_runs, find_order_violation
from ..._formats.nifti import TR_HINT, Volumes, get_path, is_image, lacks_orientation
from ..._utils.types import Floats, Ints
from ..._utils.validation import as_float_array, check_choice, check_positive
from ..._utils.warnings import emit_warning
from ...exceptions import Argument, DataWarning, InputError, ParameterError
from .censoring import find_censored_volumes
from .cleaning import Cleaning
from .designs import Design, shift_labels
from .event_tables import read_event_tables
from .event_units import check_event_units
from .events import build_event_design
from .features import VoxelFeatures
from .layout import Layout
from .masks import Mask, parse_mask
from .observations import Observations
from .participants import get_participant_id
from .runs import group_rows
from .subject import Subject
from .tables import Labels, as_list, check_row_count, read_confounds

_MAX_TR_SECONDS = 60  # a larger value is in milliseconds
_MAX_CONFOUNDS_PER_VOLUME = 0.5  # unless the user selects the columns


@dataclass(frozen=True, eq=False)
class Maps(Observations):
    """Statistic maps, such as contrast or beta images, as the observations of one fit. They are not cleaned.

    Parameters
    ----------
    files : path, nibabel image, or list of those
        On one grid. Each of the N volumes is one observation.
    labels : (N,) sequence or table, optional
        The condition of each map. A table has a ``label`` and optionally a ``run`` column.
    runs : (N,) sequence or table, optional
        The run of each map. By default the maps are independent.
    ignore : label or collection of labels, optional
        Labels whose maps are excluded.
    mask : path, nibabel image, nilearn masker, "mni" or "all", optional
        An image on the same grid, the MNI152 brain, or every voxel with data. By default it is computed,
        which needs a background of 0 or NaN.
    resample_mask, orientation
        As for `Scans`.
    """

    files: Any
    _: KW_ONLY
    mask: Any = None
    resample_mask: bool = False
    orientation: str | None = None

    def build_subject(self, name: str, design: Any, fitted: Layout | None) -> Subject:
        volumes = _open_volumes(self)
        units, full_design = self._build_units_and_design(volumes.name, volumes.counts, design)
        if full_design:
            _check_file_order(self, volumes, design)
        ids = tuple(get_participant_id(str(get_path(volumes.files[k]))) for k in volumes.file_indices)
        features = _build_features(volumes, self, None, fitted)
        return Subject(
            volumes.name, "maps", features, units, full_design, participants=ids if all(ids) else ()
        )


@dataclass(frozen=True, eq=False)
class Scans(Observations):
    """One subject's fMRI time series of N volumes. Each run is cleaned separately.

    Parameters
    ----------
    files : path, nibabel image, or list of those
        A 4-D image for each run, or 3-D images in time order, or a list of 3-D images for each run.
    labels : (N,) sequence or table, or one for each file, optional
        The condition of each volume. A table has a ``label`` and optionally a ``run`` column. Volumes with
        no label are excluded after cleaning.
    lag : float
        The delay of the response after `labels`, in seconds, rounded to whole volumes.
    events : table or list of tables, optional
        BIDS events for each run, or one table with a ``run`` column. Each ``trial_type`` is convolved with a
        haemodynamic response. FSL's three-column files are a list, or a dict by condition, for each run.
    event_units : {"seconds", "volumes"}, optional
        The unit of onsets and durations. By default seconds, and events that appear to be in volumes are
        refused.
    start_time : float or one for each run, optional
        The time of a run's first volume on the clock of `events`, in seconds. By default the sidecar's
        ``StartTime``, or 0.
    dummy_scans : int or one for each run, optional
        The number of non-steady-state volumes to exclude at the start of a run. By default they are detected.
    sample_mask : array of indices or booleans, or one for each run, optional
        The volumes of a run to keep, as from nilearn's ``load_confounds``. None keeps all.
    ignore : label or collection of labels, optional
        Labels whose volumes are excluded after cleaning, or trial types that are not modelled.
    runs : (N,) sequence or table, optional
        The run of each volume, for files with several runs. A run ends wherever the value changes.
    confounds : table or (N, n) array, or one for each run, optional
        Signals to regress out. A missing value in a first row is replaced by its column's mean.
    confound_columns : sequence of str, optional
        The columns of `confounds` to use, or patterns such as ``"motion_outlier*"``. By default, all.
    mask : path, nibabel image, nilearn masker, list of those, "mni" or "all", optional
        An image on the same grid, the intersection of several, the MNI152 brain, or every voxel with data.
        By default it is computed.
    resample_mask : bool
        Whether to resample a mask on another grid of the same space, by nearest neighbour.
    orientation : {"radiological", "neurological"}, optional
        Whether the first axis runs from right to left or from left to right, for files that do not say.
    tr : float, optional
        The repetition time in seconds. By default it is read from the BIDS sidecar or the header.
    detrend, standardize : bool
        Whether to remove a linear trend from each voxel, and to scale it to a standard deviation of 1.
        Its mean is always removed.
    high_pass : float, optional
        The frequency in hertz below which drifts are removed.
    """

    files: Any
    _: KW_ONLY
    lag: float = 0.0
    events: Any = None
    confounds: Any = None
    confound_columns: Sequence[str] | None = None
    mask: Any = None
    tr: float | None = None
    detrend: bool = True
    standardize: bool = True
    high_pass: float | None = None
    event_units: str | None = None
    start_time: Any = None
    dummy_scans: Any = None
    sample_mask: Any = None
    resample_mask: bool = False
    orientation: str | None = None

    def build_subject(self, name: str, design: Any, fitted: Layout | None) -> Subject:
        volumes = _open_volumes(self)
        name = volumes.name
        check_distinct_runs([file for file, count in zip(volumes.files, volumes.counts) if count > 1])
        labels, run_labels = self._read_labels_and_runs(name, volumes.counts)
        units = self._compute_run_indices(volumes, run_labels)
        runs = group_rows(units)
        cleaning = (fitted and fitted.cleaning) or self._build_cleaning(volumes)
        if self.lag:
            if labels is None:
                raise InputError(Argument("lag"), f" is {self.lag} but {name} has no labels to shift")
            labels = shift_labels(
                labels, runs, int(check_positive("lag", self.lag) / self._get_tr(volumes) + 0.5)
            )
        if self.events is None:
            for parameter in ("event_units", "start_time"):
                if getattr(self, parameter) is not None:
                    raise InputError(Argument(parameter), " was given without ", Argument("events"))
            full_design = self._build_design(name, len(volumes), design, labels)
        elif labels is None and design is None:
            full_design = self._build_event_design(volumes, runs, run_labels)
        else:
            other = Argument("design" if labels is None else "labels")
            raise InputError(f"{name} has both ", Argument("events"), " and ", other, "; keep one")
        _check_file_order(self, volumes, design)
        features = _build_features(volumes, self, runs, fitted)
        confounds = self._read_confounds(name, runs)
        dummy_scans = 0 if self.dummy_scans is None and not cleaning.detect_dummy_scans else self.dummy_scans
        is_censored = find_censored_volumes(volumes, runs, dummy_scans, self.sample_mask)
        return Subject(
            name, "scans", features, units, full_design, cleaning, confounds, is_censored=is_censored
        )

    def _compute_run_indices(self, volumes: Volumes, run_labels: Labels | None) -> Ints:
        """A run ends where its label changes, and with each 4-D file or inner list of files."""
        items = [self.files] if is_image(self.files) else list(self.files)
        item_indices = np.repeat(np.arange(len(items)), [len(_flatten_files(item)) for item in items])
        is_boundary = (np.diff(item_indices[volumes.file_indices]) != 0) & (len(items) < len(volumes))
        if run_labels is not None:
            is_boundary |= run_labels[1:] != run_labels[:-1]
        return np.r_[0, np.cumsum(is_boundary)]

    def _get_tr(self, volumes: Volumes) -> float:
        tr = volumes.read_repetition_time() if self.tr is None else check_positive("tr", self.tr)
        if tr > _MAX_TR_SECONDS:
            raise InputError(f"the repetition time of {volumes.name} is {tr:g}; ", *TR_HINT)
        return tr

    def _build_cleaning(self, volumes: Volumes) -> Cleaning:
        high_pass, tr = None, None
        if self.high_pass is not None:
            high_pass, tr = check_positive("high_pass", self.high_pass), self._get_tr(volumes)
            if high_pass * tr >= 0.5:
                raise ParameterError("high_pass", high_pass, f"hertz below {0.5 / tr:g}, such as 0.008")
        return Cleaning(
            bool(self.detrend),
            bool(self.standardize),
            high_pass,
            tr,
            bool(np.any(np.not_equal(self.dummy_scans, 0))),
        )

    def _build_event_design(
        self, volumes: Volumes, runs: Sequence[Ints], run_labels: Labels | None
    ) -> Design:
        check_choice("event_units", self.event_units, "seconds", "volumes", None)
        events, tr = read_event_tables(self.events, len(runs), run_labels), self._get_tr(volumes)
        frame_times = [
            start + tr * np.arange(len(rows))
            for start, rows in zip(self._get_start_times(volumes, runs), runs)
        ]
        if self.event_units is None:
            check_event_units(events, volumes, runs, frame_times, tr)
        elif self.event_units == "volumes":
            events = [run.scale_times(tr) for run in events]
        return build_event_design(events, frame_times, tr, self.ignore)

    def _get_start_times(self, volumes: Volumes, runs: Sequence[Ints]) -> list[float]:
        if self.start_time is not None:
            values = as_float_array("start_time", self.start_time)
            if values.shape not in ((), (len(runs),)):
                raise ParameterError("start_time", self.start_time, f"seconds, once or for {len(runs)} runs")
            return np.broadcast_to(values, len(runs)).tolist()
        times = volumes.read_start_times()
        if None in times:
            problem = f"{volumes.name} is slice-time corrected but has no StartTime, so 0 is used. Give "
            emit_warning(DataWarning(problem, Argument("start_time"), "; fMRIPrep's is about half a TR"))
        return [times[volumes.file_indices[rows[0]]] or 0.0 for rows in runs]

    def _read_confounds(self, name: str, runs: Sequence[Ints]) -> list[Floats] | None:
        columns = [self.confound_columns] if isinstance(self.confound_columns, str) else self.confound_columns
        parameter, selector, n_volumes = (
            Argument("confounds"),
            Argument("confound_columns"),
            sum(map(len, runs)),
        )
        if self.confounds is None:
            if columns:
                raise InputError(selector, f" is {columns} but ", parameter, " was not given")
            return None
        items = as_list(self.confounds)
        is_nested_list = len(items) == n_volumes  # the rows of one table
        tables = read_confounds([items] if is_nested_list else items, columns)
        if len(tables) == 1:
            check_row_count("confounds", len(tables[0]), n_volumes, name)
            tables = [tables[0][rows] for rows in runs]
        if len(tables) != len(runs):
            raise InputError(parameter, f" has {len(tables)} tables but {name} has {len(runs)} runs")
        for k, (table, rows) in enumerate(zip(tables, runs)):
            check_row_count("confounds", len(table), len(rows), f"run {k + 1} of {name}")
            if columns is None and table.shape[1] > _MAX_CONFOUNDS_PER_VOLUME * len(rows):
                problem = (
                    f" has {table.shape[1]} columns for a run of {len(rows)} volumes, which would remove"
                )
                raise InputError(parameter, f"{problem} most of the signal; select some with ", selector)
        return tables


def pair_with_files(images: Any, parameter: str) -> list[tuple[Any, Any]]:
    """Pair each image file with its value of `parameter`, if that has one value for each file."""
    if not isinstance(images, Maps | Scans) or getattr(images, parameter, None) is None:
        return []
    files, values = _flatten_files(images.files), as_list(getattr(images, parameter))
    return list(zip(files, values)) if len(files) == len(values) else []


def _check_file_order(images: Maps | Scans, volumes: Volumes, design: Any) -> None:
    """Reject numbered files that are out of order, if they form one run or share one table."""
    tables = [name for name in ("labels", "events", "confounds") if getattr(images, name, None) is not None]
    has_shared_table = design is not None or not all(pair_with_files(images, name) for name in tables)
    files, is_series = _flatten_files(images.files), isinstance(images, Scans)
    violation = find_order_violation(files, lexicographic_only=not is_series)
    if violation and (has_shared_table or (is_series and volumes.counts.max() == 1)):
        raise InputError(
            f"{violation}, so images would be paired with the wrong times or rows; expected files in numeric"
            " order. glob does not sort, and sorted puts 10 before 2"
        )


def _flatten_files(files: Any) -> list[Any]:
    is_numeric_array = isinstance(files, np.ndarray) and files.dtype.kind not in "UO"
    if is_image(files) or is_numeric_array or not np.iterable(files):
        return [files]
    if not hasattr(files, "__len__") or isinstance(files, set):
        raise InputError(Argument("files"), " has no fixed order; expected a list, as from sorted(...)")
    return [file for item in files for file in _flatten_files(item)]


def _open_volumes(images: Maps | Scans) -> Volumes:
    volumes = Volumes(_flatten_files(images.files), images.orientation)
    if images.orientation and not lacks_orientation(volumes.files[0]):
        emit_warning(
            DataWarning(Argument("orientation"), f" is not applied to {volumes.name}, which has its own")
        )
    return volumes


def _build_features(
    volumes: Volumes, images: Maps | Scans, runs: list[Ints] | None, fitted: Layout | None
) -> VoxelFeatures:
    if fitted is None:
        return VoxelFeatures(volumes, parse_mask(images.mask, volumes, images.resample_mask), runs, None)
    if fitted.grid is None:
        raise InputError(Argument("images"), " holds files, but the fit was to arrays; expected an array")
    fitted.grid.check_equal("the fit", volumes.grid, volumes.name)
    return VoxelFeatures(volumes, Mask(), runs, fitted.voxels)
