"""Converting the arguments of `fit` to subjects, and new images to the fitted features."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..._formats.bids_entities import check_pairing, parse_entities
from ..._formats.nifti import count_volumes, is_image, is_path, open_image
from ..._utils.types import Floats
from ..._utils.validation import as_numeric_array
from ...exceptions import Argument, InputError, ParameterError
from .layout import Layout
from .masks import is_masker
from .observations import Observations
from .scans import Maps, Scans, pair_with_files
from .subject import Subject
from .tables import RowCountError, as_labels, is_table, is_table_name, sort_labels
from .trials import ArrayImages, Trials, is_epochs, is_evoked, is_evoked_list

_LIST_HINT = (
    "Each item of a list is a subject. For the runs of one subject use Scans(files), and for statistic maps"
    " as observations use Maps(files)."
)


def as_subjects(
    images: Any, coords: Any = None, design: Any = None, mask: Any = None, runs: Any = None
) -> list[Subject]:
    """Return the subjects that the arguments of `TLSA.fit` describe, reading headers and tables only."""
    if images is None or (isinstance(images, Iterator | set) and not is_epochs(images)):
        raise ParameterError("images", images, "an array, a file, or a list as from sorted(...)")
    if getattr(images, "ndim", 0) == 1 and len(images) and is_path(next(iter(images))):
        images = list(images)  # a column of paths
    if is_evoked_list(images) and len({evoked.comment for evoked in images}) == len(images):
        images = Trials(images)  # one subject's conditions, as from mne.read_evokeds
    is_study = isinstance(images, list | tuple) and (not images or _count_dimensions(images[0]) >= 2)
    items = list(images) if is_study else [images]
    if not items:
        raise ParameterError("images", [], "at least one subject", "Did a file pattern match nothing?")
    if all(isinstance(item, Subject) for item in items):
        return items
    _check_distinct_participants(items)
    for name in ("labels", "events", "confounds", "mask"):
        check_pairing(name, [pair for item in items for pair in pair_with_files(item, name)])
    arguments = [("coords", coords, 2), ("design", design, 2), ("mask", mask, 2), ("runs", runs, 1)]
    broadcast = [_broadcast_to_subjects(*argument, len(items), is_study) for argument in arguments]
    subjects = []
    for k, values in enumerate(zip(items, *broadcast)):
        try:
            subjects.append(_build_subject(f"images[{k}]" if is_study else "images", *values))
        except ValueError as error:
            if len(items) == 1:
                raise
            parts = error.parts if isinstance(error, InputError) else (str(error),)
            hint = f"\n{_LIST_HINT}" if isinstance(error, RowCountError) and is_image(items[k]) else ""
            raise InputError(f"subject {k}: ", *parts, hint) from None
    return _align_design_columns(subjects)


def read_images(layout: Layout, images: Any) -> Floats:
    """Return new `images` as an (N, V) array of the features of `layout`, in their input order.

    Arrays are unchanged. Files are masked and, if the fitted runs were cleaned, cleaned run by run.
    """
    if is_image(images) or _is_image_list(images):
        images = Scans(images) if layout.cleaning else Maps(images)
    elif is_epochs(images) or is_evoked(images) or is_evoked_list(images):
        images = Trials(images, labels=False)
    elif not isinstance(images, Observations):
        if layout.kind == "trials" and len(shape := np.shape(images)) == 3:
            if shape[2] != len(np.unique(layout.coords[:, -1])):
                raise ParameterError(
                    "images", shape, "(trials, channels, times) as fitted", attribute="shape"
                )
            images = np.reshape(images, (len(images), -1))
        images = ArrayImages(images, layout.coords)
    subject = images.build_subject("images", None, layout)
    subject.check_runs()
    runs = [run.images for run in subject.iter_runs()]
    if subject.is_censored is not None:
        # A censored volume keeps its row, with the mean of its run, so that the rows stay aligned in time.
        is_included = subject.design.is_included if subject.design else slice(None)
        rows = np.zeros((len(subject.units), len(layout.coords)))
        rows[subject.rows] = np.concatenate(runs)
        return rows[is_included]
    return runs[0] if len(runs) == 1 else np.concatenate(runs)[np.argsort(subject.rows)]


def _build_subject(name: str, images: Any, coords: Any, design: Any, mask: Any, runs: Any) -> Subject:
    if is_image(images):
        images = Scans(images) if count_volumes(open_image(images)) > 1 else Maps(images)
    elif is_epochs(images) or is_evoked(images) or is_evoked_list(images):
        images = Trials(images)
    elif _is_image_list(images):
        raise InputError(Argument(name), f" is a list of files. {_LIST_HINT}")
    if not isinstance(images, Observations):
        images = ArrayImages(images, coords)
    elif coords is not None:
        hint = ("Did you mean ", Argument("design"), " or ", Argument("mask"), "?")
        raise InputError(Argument("coords"), f" was given, but {name} has its own coordinates. ", *hint)
    labels = None
    if _is_label_sequence(design):
        labels, design = design, None
    elif design is not None and not is_table(design):
        _reject_integer_codes(design, is_centered=isinstance(images, Scans))
    subject = images.merge_arguments(mask=mask, runs=runs, labels=labels).build_subject(name, design, None)
    subject.check_runs()
    subject.check_design()
    return subject


def _reject_integer_codes(design: Any, is_centered: bool) -> None:
    """An integer vector may be conditions or a covariate. After centring, two levels are equivalent."""
    values = as_numeric_array("design", design)
    levels = np.unique(values).astype(float) if values.ndim == 1 else np.zeros(0)
    if len(levels) > (2 if is_centered else 1) and (levels == levels.round()).all():
        raise InputError(
            Argument("design"),
            f" is a vector of {len(levels)} distinct integers, which could be conditions or a covariate."
            " For conditions pass np.asarray(design).astype(str). For a covariate pass a column",
            "" if is_centered else ", with a column of ones unless its 0 means no signal",
        )


def _count_dimensions(value: Any) -> int:
    """Return the dimensions of an array or nested list. A description of a whole subject counts as 2."""
    if isinstance(value, Observations | Subject) or is_image(value) or is_table(value) or is_epochs(value):
        return 2
    if is_evoked(value) or is_masker(value):
        return 2
    if isinstance(value, list | tuple):
        return 1 + (_count_dimensions(value[0]) if value else 0)
    return np.ndim(value)


def _is_image_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0 and is_image(value[0])


def _is_label_sequence(value: Any) -> bool:
    is_sequence = not is_table(value) and np.iterable(value)
    return is_sequence and any(isinstance(cell, str) and not is_table_name(cell) for cell in value)


def _broadcast_to_subjects(name: str, value: Any, ndim: int, n_subjects: int, is_study: bool) -> list[Any]:
    """Return each subject's `value`. `ndim` is the usual number of dimensions for one subject."""
    if not isinstance(value, list | tuple) or not value or (name != "mask" and _is_label_sequence(value)):
        return [value] * n_subjects
    item_ndim = _count_dimensions(value[0])
    is_vector = is_study and hasattr(value[0], "shape") and len(value) == n_subjects and item_ndim == 1
    if not (value[0] is None or is_vector or item_ndim >= ndim):
        return [value] * n_subjects
    if name == "mask" and n_subjects == 1 < len(value):  # a mask for each run
        return [value]
    if len(value) != n_subjects:
        expected = f"one item for each of the {n_subjects} subjects, or one value for all"
        raise ParameterError(name, len(value), expected, attribute="length")
    return list(value)


def _check_distinct_participants(items: list[Any]) -> None:
    """Reject two files whose names start with the same complete BIDS subject label."""
    first_files: dict[str, Any] = {}
    for file in filter(is_path, items):
        prefix = f"sub-{parse_entities(name := Path(file).name).get('sub')}"
        if name.startswith((f"{prefix}_", f"{prefix}.")) and first_files.setdefault(prefix, file) != file:
            raise InputError(f"{first_files[prefix]} and {file} are both of {prefix}. {_LIST_HINT}")


def _align_design_columns(subjects: list[Subject]) -> list[Subject]:
    """Match the designs' columns by name. Only conditions may be absent from a subject."""
    designs = [subject.design for subject in subjects if subject.design]
    if designs and len(designs) < len(subjects):
        name = next(subject.name for subject in subjects if not subject.design)
        raise InputError(f"{name} has no design but other subjects do; expected one for all or for none")
    if len({subject.kind == "trials" for subject in subjects}) > 1:
        raise InputError(Argument("images"), " mixes trials with other images; expected subjects of one kind")
    if all(design.columns == designs[0].columns for design in designs):
        return subjects
    if all(design.labels is not None for design in designs):
        columns = sort_labels(as_labels("labels", [name for design in designs for name in design.columns]))
    else:
        columns = designs[0].columns
        for k, design in enumerate(designs):
            if set(design.columns) != set(columns):
                expected = f"the same ones as subject 0, {list(columns)}"
                raise ParameterError(f"design[{k}]", list(design.columns), expected, attribute="columns")
    return [replace(subject, design=own.reorder_columns(columns)) for subject, own in zip(subjects, designs)]
