"""BIDS entities and numeric order in file names."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from ..exceptions import Argument, InputError
from .bids_metadata import parse_filename
from .nifti import get_path, is_path

# The entities that distinguish versions of one acquisition.
VERSION_ENTITIES = ("space", "cohort", "res", "den", "desc", "echo", "part", "rec", "proc")
_ENTITY = re.compile(r"(?:^|[/\\_])([a-z]+)-([a-zA-Z0-9]+(?:[-+][a-zA-Z0-9]+)*)")
_HYPHENATED_ENTITY = re.compile(r"-(?=(?:ses|task|run)[-\d])")
# In sub-01-faces.nii, the last word is a suffix and not a part of the label.
_HYPHENATED_SUFFIX = re.compile(r"(?<=\d)-(?=[a-zA-Z][a-zA-Z0-9-]*\.[^/\\]*$)")


def parse_entities(file: Any) -> dict[str, str]:
    """Return the last label of each key-label pair in a path. nilearn's parser ignores directory names."""
    text = _HYPHENATED_ENTITY.sub("_", str(get_path(file) or ""))
    return dict(_ENTITY.findall(_HYPHENATED_SUFFIX.sub("_", text)))


def get_label(file: Any, key: str) -> str:
    """Return the label of the entity `key` in a path, without leading zeros, or "" if it is absent."""
    label = parse_entities(file).get(key, "")
    return label.lstrip("0") or label[:1]


def pad_numbers(name: str) -> str:
    """Return a sort key that orders run-2 before run-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def find_order_violation(files: Sequence[Any], *, lexicographic_only: bool) -> str | None:
    """Describe the first pair of a numbered series that is out of order, optionally only from a text sort."""
    names = [os.fspath(file) for file in files if is_path(file)]
    pairs = [(a, b) for a, b in pairwise(names) if pad_numbers(a) > pad_numbers(b)]
    for first, second in pairs:
        # A shell's collation may ignore punctuation.
        first_key, second_key = (re.sub(r"[\W_]", "", name) for name in (first, second))
        is_series = re.sub(r"\d", "", first_key) == re.sub(r"\d", "", second_key)
        if not is_series or (lexicographic_only and not (first < second or first_key < second_key)):
            return None
    return " comes before ".join(pairs[0]) if pairs else None


def check_distinct_runs(files: Sequence[Any]) -> None:
    """Reject two time series whose BIDS names differ only in `VERSION_ENTITIES`."""
    first_paths: dict[Any, Path] = {}
    for path in filter(None, map(get_path, files)):
        entities, suffix = parse_filename(path)
        if not (entities.keys() >= {"sub", "task"} or any(map(entities.get, VERSION_ENTITIES))):
            continue
        labels = {key: label for key, label in entities.items() if key not in VERSION_ENTITIES}
        identity = (suffix, *sorted(labels.items()), *(get_label(path, key) for key in ("ses", "run")))
        if identity in first_paths:
            raise InputError(
                f"{first_paths[identity]} and {path} are versions of one run, by their BIDS names, and would"
                " count as independent runs. Keep one file for each run"
            )
        first_paths[identity] = path


def check_pairing(parameter: str, pairs: Sequence[tuple[Any, Any]]) -> None:
    """Reject (image, file) `pairs` in which the files' entities are a permutation of the images'."""
    paths = [path for pair in pairs for path in pair]
    keys = [key for key in ("sub", "ses", "task", "run") if all(get_label(path, key) for path in paths)]
    labels = [[get_label(path, key) for key in keys] for path in paths]
    if sorted(labels[::2]) == sorted(labels[1::2]):
        for (image, file), image_labels, file_labels in zip(pairs, labels[::2], labels[1::2]):
            if image_labels != file_labels:
                problem = f" pairs {file} with {image}, but their BIDS names differ"
                raise InputError(Argument(parameter), f"{problem}; expected the same order. Sort both lists")
