"""Reading the volumes of NIfTI, Analyze and AFNI files in blocks."""

import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.optional import require_extra
from .._utils.types import Ints
from .._utils.validation import check_choice
from ..exceptions import Argument, InputError, ParameterError
from .bids_metadata import read_metadata
from .voxel_grid import VoxelGrid, get_header_units

TR_HINT = ("give it in seconds as ", Argument("tr"))
_VOXELS_PER_READ = 1 << 21
_SECONDS_PER_UNIT = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}
_SPM_FRAME = re.compile(r"(.*\.(?:nii|img)),(\d+)")  # as in bold.nii,3


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def is_image(value: object) -> bool:
    """Return whether `value` is a path or a nibabel image."""
    return is_path(value) or hasattr(value, "dataobj")


def get_path(file: Any) -> Path | None:
    """Return a path, or the path that a nibabel image was loaded from."""
    name = file if is_path(file) else getattr(file, "get_filename", lambda: None)()
    return Path(name) if name else None


def _get_image_name(file: Any) -> str:
    return os.fspath(file) if is_path(file) else file.get_filename() or "the image"


@contextmanager
def _translate_read_errors(file: Any) -> Iterator[None]:
    from nibabel.filebasedimages import ImageFileError
    from nibabel.spatialimages import HeaderDataError

    try:
        yield
    except (FileNotFoundError, PermissionError):
        raise
    except (ImageFileError, HeaderDataError, EOFError, OSError, ValueError, zlib.error) as error:
        name = _get_image_name(file)
        raise InputError(f"cannot read {name} as a NIfTI or Analyze image: {error}") from None


def open_image(file: Any) -> Any:
    """Return the nibabel image of a path or image, without reading its voxels."""
    with require_extra("images"):
        import nibabel
    with _translate_read_errors(file):
        image = file
        if is_path(file) and (frame := _SPM_FRAME.fullmatch(os.fspath(file))):
            image, index = nibabel.load(frame[1]), int(frame[2]) - 1
            if not 0 <= index < count_volumes(image):
                raise InputError(f"it has {count_volumes(image)} volumes, counted from 1")
            image = image.slicer[:, :, :, index] if len(image.shape) > 3 else image
        elif is_path(file):
            image = nibabel.load(file)
        if not isinstance(image, nibabel.spatialimages.SpatialImage):
            raise InputError(f"it is a {type(image).__name__}, which holds no volume")
        # AFNI writes the sub-bricks of a bucket along the fifth axis.
        if sum(size > 1 for size in image.shape[3:]) > 1 or 0 in image.shape:
            raise InputError(f"it has shape {image.shape}; expected 3 or 4 dimensions")
        if image.dataobj.dtype.kind not in "biuf":
            raise InputError(f"it has dtype {image.dataobj.dtype}; expected real numbers")
    return image


def count_volumes(image: Any) -> int:
    return int(np.prod(image.shape[3:]))


def lacks_orientation(file: Any) -> bool:
    """Return whether a file does not say which side is left, so that nibabel's affine is a guess."""
    import nibabel

    image, path = open_image(file), get_path(file)
    if path is None or not isinstance(image, nibabel.AnalyzeImage):
        return False
    if isinstance(image, nibabel.Nifti1Pair):
        return not (image.header["qform_code"] or image.header["sform_code"])
    return not path.with_name(path.name.removesuffix(".gz")).with_suffix(".mat").is_file()


def _read_grid(file: Any, image: Any, orientation: str | None) -> VoxelGrid:
    grid = VoxelGrid.from_image(image)
    if not lacks_orientation(image if get_path(image) else file):
        return grid
    if orientation is None:
        raise InputError(
            f"{_get_image_name(file)} does not say which side is left: it has no qform, sform or .mat file."
            " Give ",
            Argument("orientation", "radiological"),
            " if its first axis runs from right to left, as SPM assumes by default, or else ",
            Argument("orientation", "neurological"),
        )
    x_sign = np.sign(grid.affine[0, 0]) * (-1 if orientation == "radiological" else 1)
    return VoxelGrid(grid.shape, np.diag([x_sign or 1, 1, 1, 1]) @ grid.affine)


def _open_voxel_data(file: Any) -> Any:
    """Return an array or proxy. The file stays open, or each slice would decompress a .gz from its start."""
    import nibabel

    if not is_path(file) and (file.in_memory or not file.get_filename()):
        return file.get_fdata() if file.in_memory and nibabel.is_proxy(file.dataobj) else file.dataobj
    if _SPM_FRAME.fullmatch(name := _get_image_name(file)):
        return open_image(name).dataobj
    return nibabel.load(name, mmap=False, keep_file_open=True).dataobj


class Volumes:
    """The volumes of several files on one grid, indexed consecutively. It stores paths, not voxels."""

    def __init__(self, files: Sequence[Any], orientation: str | None = None) -> None:
        self.orientation = orientation
        check_choice("orientation", orientation, "radiological", "neurological", None)
        if not files:
            raise ParameterError("files", [], "at least one file", "Did a file pattern match nothing?")
        counts: list[int] = []
        for file in files:
            if not is_image(file):
                raise ParameterError(
                    "files", type(file).__name__, "paths or nibabel images", attribute="type"
                )
            image, name = open_image(file), _get_image_name(file)
            grid = _read_grid(file, image, orientation)
            if not counts:
                self.name, self.grid = name, grid
            self.grid.check_equal(f"{self.name} (the first)", grid, name)
            counts.append(count_volumes(image))
        self.files = [Path(file).absolute() if is_path(file) else file for file in files]
        self.counts = np.array(counts)
        self.file_indices = np.repeat(np.arange(len(files)), counts)

    def __len__(self) -> int:
        return len(self.file_indices)

    def read_repetition_time(self) -> float:
        """Return the seconds between volumes, from the BIDS sidecars or else the headers."""
        times = [_read_repetition_time(file) for file in self.files]
        if min(times) <= 0:
            raise InputError(f"the repetition time of {self.name} is in no header or sidecar; ", *TR_HINT)
        if not np.allclose(times, times[0], rtol=1e-3):
            raise InputError(
                f"the repetition time differs between the files of {self.name}, from {min(times):g} to"
                f" {max(times):g} s; expected one value. If the runs differ, label their volumes and use no"
                " lag or high-pass filter. If only their headers differ, ",
                *TR_HINT,
            )
        return times[0]

    def read_start_times(self) -> list[float | None]:
        """Return the sidecars' time of each file's first volume: None if slice timing hides it, else 0."""
        times: list[float | None] = []
        for file in self.files:
            metadata = read_metadata(path) if (path := get_path(file)) else {}
            is_unknown = metadata.get("SliceTimingCorrected") is True and "StartTime" not in metadata
            times.append(None if is_unknown else _get_seconds(metadata, "StartTime", file))
        return times

    def read(self, batches: Iterable[Ints], voxels: Ints) -> Iterator[tuple[int, NDArray[Any]]]:
        """Yield a batch's index and a block (n, V) of its volumes, until every batch is complete."""
        offsets = np.ravel_multi_index(np.unravel_index(voxels, self.grid.shape), self.grid.shape, order="F")
        first_rows = np.cumsum(self.counts) - self.counts
        step = max(1, _VOXELS_PER_READ // int(np.prod(self.grid.shape)))
        open_index, data = -1, None
        for batch_index, rows in enumerate(batches):
            is_boundary = (np.diff(rows) != 1) | (np.diff(self.file_indices[rows]) != 0)
            for segment in np.split(rows, np.flatnonzero(is_boundary) + 1):
                index = self.file_indices[segment[0]]
                stop = segment[-1] + 1 - first_rows[index]
                with _translate_read_errors(self.files[index]):
                    if data is None or index != open_index:
                        open_index, data = index, _open_voxel_data(self.files[index])
                    for start in range(segment[0] - first_rows[index], stop, step):
                        n = min(step, stop - start)
                        slices = [slice(start, start + n) if size > 1 else 0 for size in data.shape[3:]]
                        block = data[(..., *slices)] if slices else np.asarray(data)
                        yield batch_index, block.reshape(-1, n, order="F").T.take(offsets, axis=1)


def _get_seconds(metadata: dict[str, Any], key: str, file: Any) -> float:
    """Return a time from the sidecars of `file`, or 0 if they have none."""
    try:
        return float(np.asarray_chkfinite(float(metadata.get(key, 0))))
    except (TypeError, ValueError):
        problem = f"the sidecar of {_get_image_name(file)} has {key} {metadata[key]!r}"
        raise InputError(f"{problem}; expected a number of seconds") from None


def _read_repetition_time(file: Any) -> float:
    """Return the repetition time of one file in seconds, or 0 if it has none."""
    metadata = read_metadata(path) if (path := get_path(file)) else {}
    if "VolumeTiming" in metadata:
        problem = f"the sidecar of {path} has VolumeTiming, so its volumes may be unevenly spaced"
        raise InputError(f"{problem}. Label its volumes or, if they have one repetition time, ", *TR_HINT)
    if "RepetitionTime" in metadata:
        return _get_seconds(metadata, "RepetitionTime", file)
    image = open_image(file)
    return float((*image.header.get_zooms(), 0, 0, 0)[3]) * _SECONDS_PER_UNIT.get(
        get_header_units(image)[1], 0
    )
