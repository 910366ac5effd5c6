"""Selection of units by their curation labels."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from .._utils.types import Bools, PathLike
from ..exceptions import Argument, InputError
from ._messages import format_count, logger
from ._names import Names, parse_names

UNLABELLED = "unsorted"
LABEL_COLUMNS = ("curation_label", "quality", "label", "group", "KSLabel")

_REJECTED_LABELS = frozenset({"noise", "reject", "rejected", "artifact", "artefact"})
_CURATION_LABELS = _REJECTED_LABELS | {"good", "mua", "accept", "accepted"}


def split_labels(text: str) -> frozenset[str]:
    """Return the lower-case labels in `text`, which separates them by commas."""
    return frozenset(label for part in re.split("[,;]", text.lower()) if (label := part.strip(" []'\"")))


def merge_label_columns(columns: Mapping[str, Sequence[str]], unit_count: int) -> list[str]:
    """Return each unit's labels from all `columns`. KSLabel counts only if no other column has a curation."""
    curated = [column for name, column in columns.items() if name != "KSLabel"]
    if not any(split_labels(text) & _CURATION_LABELS for column in curated for text in column):
        curated = list(columns.values())
    return [",".join(texts) for texts in zip(*curated)] or [""] * unit_count


def select_units(path: PathLike, unit_labels: Sequence[str], labels: Names) -> Bools:
    """Return a mask of the units that have one of `labels` and no rejecting label outside `labels`."""
    requested = {name.lower() for name in parse_names(labels)}
    label_sets = [split_labels(text) or frozenset({UNLABELLED}) for text in unit_labels]
    is_selected = np.array(
        [not own & (_REJECTED_LABELS - requested) and bool(own & (requested or own)) for own in label_sets],
        bool,
    )
    if not is_selected.any():
        available = sorted(set().union(*label_sets))
        raise InputError(
            f"{path} has no spikes of a unit labelled {' or '.join(sorted(requested)) or 'other than noise'};"
            f" its labels are {', '.join(available)}. Choose among those, as in ",
            Argument("labels", available[0]),
        )
    excluded = Counter(" and ".join(sorted(own)) for own, keep in zip(label_sets, is_selected) if not keep)
    for label, count in excluded.items():
        logger.warning("Left out %s labelled %s.", format_count(count, "unit"), label)
    return is_selected
