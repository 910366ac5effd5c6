"""Reading a study from a BIDS data set or from fMRIPrep's output."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from .._formats.bids_metadata import find_inherited_files, parse_filename, read_metadata
from .._formats.tables import parse_numbers, read_table
from .._utils.optional import require_extra
from .._utils.types import PathLike
from .._utils.validation import check_choice
from .._utils.warnings import emit_warning
from ..exceptions import Argument, DataWarning, InputError, ParameterError
from ..tlsa.data import Scans
from ._bids_files import NATIVE_SPACE, find_image_root, find_raw_root, list_bold_files, select_images
from ._messages import logger

_NILEARN_STRATEGIES = ("simple", "scrubbing", "compcor", "ica_aroma")
_BASIC_COLUMNS = ("trans_[xyz]", "rot_[xyz]", "csf", "white_matter", "cosine*")
_INDIVIDUAL_SPACES = ("T1w", "T2w", "anat", "func", "boldref", "individual")


def read_bids(
    directory: PathLike,
    task: str | None = None,
    space: str | None = None,
    *,
    entities: Mapping[str, Any] | None = None,
    confounds: str | Sequence[str] | None = "basic",
    events: bool = True,
    raw_directory: PathLike | None = None,
    **options: Any,
) -> list[Scans]:
    """Read one task of a BIDS data set, with its runs' events, masks, confounds and timing.

    Parameters
    ----------
    directory
        fMRIPrep's output, or a data set, whose preprocessed derivatives are used if it has any.
    task, space
        Their labels, which are needed if there are several. ``space="native"`` selects names with no space.
    entities
        Other labels to select, as in ``{"sub": ["01", "02"], "res": 2}``.
    confounds
        "basic" removes six motion parameters, the CSF and white-matter signals and the cosine drifts, and
        excludes motion outliers. "simple", "scrubbing", "compcor" and "ica_aroma" are nilearn's strategies.
        A list gives column names or patterns. None or "none" removes none. Volumes that fMRIPrep marks as
        non-steady-state are always excluded.
    events
        False fits no design, even if there are events.
    raw_directory
        The data set with the events, if it cannot be found from `directory`.
    **options
        Further arguments of `Scans`, for every subject.

    Returns
    -------
    list of Scans
        One for each subject, with the runs of all its sessions. Pass it to `TLSA.fit`.

    Raises
    ------
    InputError
        If the selection is ambiguous or empty, or only some runs have events or confounds.
    """
    if isinstance(confounds, str):
        check_choice("confounds", confounds, "basic", *_NILEARN_STRATEGIES, "none")
    confounds = None if confounds == "none" else confounds
    if raw_directory is not None and not Path(raw_directory).is_dir():
        raise ParameterError("raw_directory", str(raw_directory), "the directory of a BIDS data set")
    root = find_image_root(Path(directory).absolute())
    raw_root = find_raw_root(root) if raw_directory is None else Path(raw_directory)
    description = "smoothAROMAnonaggr" if confounds == "ica_aroma" else "preproc"
    images = select_images(root, task, space, entities or {}, description)
    subjects: dict[str, list[Path]] = {}
    for image in images:
        subjects.setdefault(parse_filename(image)[0]["sub"], []).append(image)
    _check_space(images[0], len(subjects))
    raw_paths = {image: raw_root / image.relative_to(root) for image in images}
    _report_unprocessed_runs(images, raw_root, entities or {})

    event_files = {image: _find_events(image, raw_paths[image]) for image in images} if events else {}
    if events and not _check_all_or_none(event_files, "events", Argument("events", False)):
        event_files = {}
        if "rest" not in parse_filename(images[0])[0].get("task", "").lower():
            problem = f"found no events in {raw_root}, so there is no design. If they are elsewhere, give "
            emit_warning(DataWarning(problem, Argument("raw_directory")))
    tables = {image: _find_confounds(image) for image in images}
    if confounds and not _check_all_or_none(tables, "confounds", Argument("confounds", "none")):
        if confounds != "basic":
            raise InputError(
                Argument("confounds", confounds), f" was given, but {root} has no confounds files"
            )
        emit_warning(DataWarning(f"{root} has no confounds files, so motion is not regressed out"))
        confounds = None

    study = []
    for runs in subjects.values():
        masks = [_find_mask(image) for image in runs]
        arguments = _select_confounds(runs, [tables[image] for image in runs], confounds)
        arguments["events"] = [event_files[image] for image in runs] if event_files else None
        arguments["mask"] = list(filter(None, masks)) or None
        if not any("RepetitionTime" in read_metadata(image) for image in runs):
            times = {read_metadata(raw_paths[image]).get("RepetitionTime") for image in runs}
            if len(times) > 1:
                raise InputError(f"the runs of {runs[0]} have the repetition times {times}; expected one")
            arguments["tr"] = times.pop()
        for image, mask in zip(runs, masks):
            files = (event_files.get(image), None if "mask" in options else mask, tables[image])
            logger.info("Read %s, with %s.", image, ", ".join(f.name for f in files if f) or "no other file")
        study.append(Scans(runs, **arguments | options))
    return study


def _check_space(image: Path, n_subjects: int) -> None:
    labels = parse_filename(image)[0]
    space = labels.get("space", NATIVE_SPACE)
    if n_subjects > 1 and space in _INDIVIDUAL_SPACES:
        problem = (
            f"space-{space} differs between the {n_subjects} subjects, so they cannot share sources. Give "
        )
        raise InputError(problem, Argument("space"), " a template, or select one with ", Argument("entities"))
    if space == NATIVE_SPACE and (n_subjects > 1 or "desc" not in labels):
        emit_warning(
            DataWarning(f"{image.name} names no space; the fit assumes realigned images in one space")
        )


def _report_unprocessed_runs(images: Sequence[Path], raw_root: Path, entities: Mapping[str, Any]) -> None:
    selected = [parse_filename(image)[0] for image in images]
    for file in list_bold_files(raw_root, "tsv", "events") if not entities else ():
        labels = parse_filename(file)[0]
        is_same_task = labels.get("task") == selected[0].get("task")
        if is_same_task and not any(labels.items() <= own.items() for own in selected):
            logger.warning("%s: it has no image.", file)


def _check_all_or_none(files: Mapping[Path, Path | None], kind: str, alternative: Argument) -> bool:
    """Return whether every image has a file. Reject a mixture."""
    missing = [image for image, file in files.items() if file is None]
    if 0 < len(missing) < len(files):
        problem = f"{len(missing)} of {len(files)} runs have no {kind} file, such as {missing[0]}."
        raise InputError(
            f"{problem} Select the others with ", Argument("entities"), ", or give ", alternative
        )
    return not missing


def _find_events(image: Path, raw_path: Path) -> Path | None:
    files = find_inherited_files(raw_path, "events", ".tsv") or find_inherited_files(image, "events", ".tsv")
    return files[-1] if files else None


def _find_confounds(image: Path) -> Path | None:
    suffixes = ("regressors", "timeseries")  # before and since fMRIPrep 20.2
    files = [
        file for suffix in suffixes for file in find_inherited_files(image, suffix, ".tsv", desc="confounds")
    ]
    return files[-1] if files else None


def _find_mask(image: Path) -> Path | None:
    files, space = (
        find_inherited_files(image, "mask", ".nii*", desc="brain"),
        parse_filename(image)[0].get("space"),
    )
    return files[-1] if files and parse_filename(files[-1])[0].get("space") == space else None


def _select_confounds(images: Sequence[Path], files: Sequence[Path | None], strategy: Any) -> dict[str, Any]:
    """Return the arguments of `Scans` that apply `strategy` to one subject's runs."""
    if strategy in _NILEARN_STRATEGIES:
        frames, sample_masks = zip(*(_load_strategy(image, strategy) for image in images))
        return {"confounds": list(frames), "confound_columns": ["*"], "sample_mask": list(sample_masks)}
    tables = [read_table(file) if file else None for file in files]
    outliers = ("non_steady_state", "motion_outlier") if strategy == "basic" else ("non_steady_state",)
    arguments: dict[str, Any] = {"sample_mask": [_build_sample_mask(table, outliers) for table in tables]}
    if strategy == "basic":
        names = {name for table in tables if table is not None for name in table.columns}
        strategy = [
            pattern for pattern in _BASIC_COLUMNS if any(fnmatchcase(name, pattern) for name in names)
        ]
        if _BASIC_COLUMNS[0] not in strategy:
            problem = (
                f"{files[0]} has no column trans_x, so motion is not regressed out. Name the columns in "
            )
            emit_warning(DataWarning(problem, Argument("confounds")))
    return arguments | ({"confounds": list(files), "confound_columns": list(strategy)} if strategy else {})


def _build_sample_mask(table: Any, prefixes: tuple[str, ...]) -> Any:
    """Return whether each volume is marked by none of the indicator columns with these `prefixes`."""
    columns = [] if table is None else [name for name in table.columns if name.startswith(prefixes)]
    return ~np.any([parse_numbers(table, name) > 0 for name in columns], axis=0) if columns else None


def _load_strategy(image: Path, strategy: str) -> tuple[Any, Any]:
    with require_extra("images"):
        from nilearn.interfaces.fmriprep import load_confounds_strategy
    try:
        frame, sample_mask = load_confounds_strategy(str(image), strategy)
    except KeyError as error:
        raise InputError(Argument("confounds", strategy), f" needs the column {error} for {image}") from None
    except ValueError as error:
        raise InputError(Argument("confounds", strategy), f" cannot be applied to {image}: {error}") from None
    frame.attrs["path"] = f"the {strategy} confounds of {image.name}"
    return frame, sample_mask
