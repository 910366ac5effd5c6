"""Finding and selecting the time series in a BIDS data set or its derivatives."""

import glob
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._formats.bids_entities import VERSION_ENTITIES, pad_numbers
from .._formats.bids_metadata import DESCRIPTION_FILE, normalize_label, parse_filename
from .._utils.optional import require_extra
from ..exceptions import Argument, InputError
from ._messages import logger

NATIVE_SPACE = "native"  # stands for a name with no space entity


def list_bold_files(root: Path, extension: str = "nii*", suffix: str = "bold") -> list[Path]:
    """Return the functional files of a data set, in numeric order."""
    with require_extra("images"):
        from nilearn.interfaces.bids import get_bids_files
    files = get_bids_files(glob.escape(str(root)), suffix, extension, modality_folder="func")
    return [Path(file) for file in sorted(set(map(str, files)), key=pad_numbers)]


def find_image_root(directory: Path) -> Path:
    """Return the one preprocessing pipeline under `directory`, or else `directory`."""
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory; expected a BIDS data set or fMRIPrep's output")
    patterns = ("derivatives", "derivatives/*", "derivatives/*/fmriprep", "fmriprep*")
    candidates = sorted({path for pattern in patterns for path in directory.glob(pattern)})
    pipelines = [path for path in candidates if list_bold_files(path)]
    if len(pipelines) > 1:
        raise InputError(f"{directory} has several pipelines; give one of {list(map(str, pipelines))}")
    if not pipelines and not list_bold_files(directory):
        raise InputError(f"{directory} has no sub-*/[ses-*/]func/*_bold.nii[.gz], nor have its derivatives")
    return pipelines[0] if pipelines else directory


def find_raw_root(root: Path) -> Path:
    """Return the raw data set that `root` links to, contains or lies in, or else `root`."""
    candidates = [
        parent.parent for parent in (root, *root.absolute().parents[:2]) if parent.name == "derivatives"
    ]
    candidates += [root / "sourcedata" / "raw", root / "sourcedata"]
    try:
        link = json.loads((root / DESCRIPTION_FILE).read_bytes())["DatasetLinks"]["raw"]
        candidates.append(root / link.removeprefix("file://"))
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        pass  # the link is optional
    return next((path for path in candidates if any(path.glob("sub-*")) or any(path.glob("task-*"))), root)


def select_images(
    root: Path, task: str | None, space: str | None, entities: Mapping[str, Any], description: str
) -> list[Path]:
    """Return one version of each run of one task, in one space. `description` is the preferred desc."""
    all_files = {file: {"space": NATIVE_SPACE} | parse_filename(file)[0] for file in list_bold_files(root)}
    files = all_files

    def list_labels(key: str) -> list[str]:
        return sorted({labels.get(key, "") for labels in files.values()}, key=pad_numbers)

    def filter_files(key: str, selected: list[str]) -> dict[Path, dict[str, str]]:
        return {file: labels for file, labels in files.items() if labels.get(key, "") in selected}

    for key, value in {"task": task, "space": space, **entities}.items():
        if value is not None:
            values = value if isinstance(value, list | tuple | set) else [value]
            selected = [normalize_label(str(label).removeprefix(f"{key}-")) for label in values]
            if unknown := [label for label in selected if label not in list_labels(key)]:
                raise InputError(f"{root} has no image with {key}-{unknown[0]}; it has {list_labels(key)}")
            files = filter_files(key, selected)
    # fMRIPrep writes the separate echoes, and denoised copies, beside the preprocessed series.
    files = filter_files("echo", [""]) or files
    files = filter_files("desc", [description]) or files
    for key in ("task", *VERSION_ENTITIES):
        if len(labels := list_labels(key)) > 1:
            is_parameter = key in ("task", "space")
            option = Argument(key) if is_parameter else Argument("entities")
            example = "" if is_parameter else f", as in {key}-{labels[-1]}"
            raise InputError(f"{root} has the {key} labels {labels}; select one with ", option, example)
    for key in ("task", "sub", "ses", *VERSION_ENTITIES):
        if unused := {labels[key] for labels in all_files.values() if key in labels} - set(list_labels(key)):
            logger.warning("The images with %s.", ", ".join(f"{key}-{label}" for label in sorted(unused)))
    return list(files)
