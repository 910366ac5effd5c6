"""Converting the files on a command line to the subjects of an imaging study."""

import glob
import logging
import re
from pathlib import Path
from typing import Any

from .._formats.bids_entities import find_order_violation, get_label, pad_numbers
from .._formats.nifti import count_volumes, open_image
from ..exceptions import Argument, InputError, ParameterError
from ..io import read_bids, read_tlsa_inputs
from ..tlsa.data import Maps, Scans, Subject, as_subjects
from .log import use_option_names

logger = logging.getLogger("topobayes.cli")

# An image's voxel file, and the suffix of a file that is read with it.
_COMPANIONS = [
    (re.compile(r"\.img(\.gz)?$"), r".hdr\1"),
    (re.compile(r"\.(img|nii)$"), ".mat"),
    (re.compile(r"\.nii(\.gz)?$"), ".json"),
    (re.compile(r"\.BRIK(\.gz|\.bz2)?$"), ".HEAD"),
]
_SCAN_PARAMETERS = (
    "events",
    "confounds",
    "confound_columns",
    "tr",
    "lag",
    "high_pass",
    "event_units",
    "start_time",
    "dummy_scans",
)


def expand_patterns(values: list[str]) -> list[str]:
    """Replace each glob pattern by its files in numeric order: run-2 before run-10."""
    files = []
    for value in values:
        if Path(value).exists() or not set("*?[") & set(value):
            files.append(value)
        elif matches := glob.glob(value):  # noqa: PTH207, as the pattern may be absolute
            files += sorted(matches, key=pad_numbers)
        else:
            raise InputError(f"no file matches {value}")
    return files


def find_image_files(patterns: list[str]) -> list[str]:
    """Return each image once, even if a pattern matches its header or sidecar too."""
    files = expand_patterns(patterns)
    paths = [Path(file).resolve() for file in files]
    if len(set(paths)) < len(paths):
        raise InputError(
            f"{next(f for f, path in zip(files, paths) if paths.count(path) > 1)} is given twice"
        )
    if tables := [file for file in files if Path(file).suffix.lower() in (".tsv", ".csv", ".txt")]:
        problem = f"{tables[0]} is a table, but is among the images. An option takes one value: repeat it, or"
        raise InputError(f"{problem} quote a pattern, as in ", Argument("events", "run-*.tsv"))
    # A shell puts run-10 before run-2, which would pair images with the wrong rows and tables.
    if violation := find_order_violation(files, lexicographic_only=True):
        raise InputError(f"{violation}, as when a shell sorts them. Quote the pattern to get numeric order")
    headers = {
        path.with_name(pattern.sub(suffix, path.name))
        for path in paths
        for pattern, suffix in _COMPANIONS
        if pattern.search(path.name)
    }
    return [file for file, path in zip(files, paths) if path not in headers]


def read_bids_study(
    directory: str, selection: dict[str, Any], inputs: dict[str, list[str]], options: dict[str, Any]
) -> list[Subject]:
    """Return the subjects of a BIDS directory. `selection` has the arguments that only `read_bids` takes."""
    for name, values in inputs.items():
        if name in ("labels", "events") and (name, values) != ("events", ["none"]):
            raise InputError(
                Argument(name), " cannot be used with a BIDS directory, which has its own events"
            )
        if len(values) > 1:
            raise InputError(Argument(name), f" has {len(values)} values; expected one with a BIDS directory")
    arguments: dict[str, Any] = selection | options
    arguments |= {name: values[0] for name, values in inputs.items()}
    if columns := arguments.pop("confound_columns", None):
        if "confounds" in arguments:
            raise InputError("give either ", Argument("confounds"), " or ", Argument("confound_columns"))
        arguments["confounds"] = columns
    entities: dict[str, list[str]] = {}
    for text in arguments.get("entities", ()):
        if "-" not in text:
            raise ParameterError("entities", text, "a key and a label, as in ses-1")
        entities.setdefault(text.partition("-")[0], []).append(text)
    arguments |= {"entities": entities, "events": "events" not in inputs}
    with use_option_names(events="--events none"):
        study = read_bids(directory, **arguments)
    return as_subjects(study)


def read_study(
    files: list[str],
    kind: str | None,
    subject_per_file: bool,
    inputs: dict[str, list[str]],
    options: dict[str, Any],
) -> list[Subject]:
    """Return the subjects. `inputs` has the arguments of `Scans` that name files, and `options` the rest."""
    if any(Path(file).suffix.lower() == ".mat" for file in files):
        if len(files) > 1 or kind or subject_per_file or inputs or options:
            raise InputError("a MATLAB file holds the whole study; give it alone, with no image options")
        logger.info("Read the images, coordinates and design of each subject from %s.", files[0])
        return as_subjects(*read_tlsa_inputs(files[0]))
    if {Path(mask).resolve() for mask in inputs.get("mask", [])} & {Path(file).resolve() for file in files}:
        raise InputError(Argument("mask"), " is also among the images. Use a pattern that excludes it")

    scan_parameters = [name for name in _SCAN_PARAMETERS if name in inputs or name in options]
    if kind is None:
        kind = "scans" if scan_parameters or any(count_volumes(open_image(f)) > 1 for f in files) else "maps"
    if kind == "maps" and scan_parameters:
        parameter = Argument(scan_parameters[0])
        raise InputError(parameter, " is for time series, and cannot be used with ", Argument("Maps"))

    groups = [[k] for k in range(len(files))] if subject_per_file else _group_by_subject(files, kind)
    subjects = []
    for index, group in enumerate(groups):
        arguments: dict[str, Any] = options | {
            name: _select_files(name, paths, files, groups, index) for name, paths in inputs.items()
        }
        subjects.append((Scans if kind == "scans" else Maps)([files[k] for k in group], **arguments))
    how = "time series, and cleaned each run" if kind == "scans" else "statistic maps, which are not cleaned"
    logger.info("Read %s as %s.", _describe_files(files), how)
    for name, paths in inputs.items():
        logger.info("Read the %s from %s.", name, _describe_files(paths))
    return as_subjects(subjects)


def _describe_files(files: list[str]) -> str:
    return files[0] if len(files) == 1 else f"{len(files)} files ({files[0]} to {files[-1]})"


def _group_by_subject(files: list[str], kind: str) -> list[list[int]]:
    """Return the file indices of each BIDS subject. Maps with one file per subject form one group."""
    ids = [get_label(file, "sub") for file in files]
    groups: dict[str, list[int]] = {}
    for index, label in enumerate(ids):
        groups.setdefault(label if all(ids) else "", []).append(index)
    is_one_group = kind == "maps" and len(groups) == len(files)
    return [list(range(len(files)))] if is_one_group else list(groups.values())


def _select_files(
    parameter: str, paths: list[str], files: list[str], groups: list[list[int]], index: int
) -> str | list[str]:
    """Return subject `index`'s part of `paths`, which were given once, per subject or per image file."""
    n_files = sum(map(len, groups))
    ids = [get_label(files[group[0]], "sub") for group in groups]
    if len(set(ids) - {""}) == len(groups) > 1 and {get_label(path, "sub") for path in paths} == set(ids):
        own_paths = [path for path in paths if get_label(path, "sub") == ids[index]]
        return own_paths[0] if len(own_paths) == 1 else own_paths
    if len(paths) in (1, len(groups)):
        return paths[index % len(paths)]
    if len(paths) == n_files:
        return [paths[k] for k in groups[index]]
    if parameter != "mask" and len(groups) == 1:  # a table for each run within the files
        return paths
    problem = (
        f" names {len(paths)} files; expected one, one per subject ({len(groups)}) or per image ({n_files})"
    )
    raise InputError(Argument(parameter), problem)
