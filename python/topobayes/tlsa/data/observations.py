"""The base of scans, maps and trials: labels, runs and the design that they define."""

from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np

from ..._utils.types import Ints
from ...exceptions import Argument, InputError
from .designs import Design, build_label_design, build_numeric_design, parse_ignored_labels
from .layout import Layout
from .subject import Subject
from .tables import Labels, RowCountError, as_list, check_row_count, encode_labels, read_labels, read_runs

T = TypeVar("T", bound="Observations")


@dataclass(frozen=True, eq=False, kw_only=True)
class Observations:
    """The user's description of one subject's images."""

    labels: Any = None
    runs: Any = None
    ignore: Any = ()

    def build_subject(self, name: str, design: Any, fitted: Layout | None) -> Subject:
        """Return the subject, with the numeric `design` and the features of `fitted` where given."""
        raise NotImplementedError

    def merge_arguments(self: T, **arguments: Any) -> T:
        """Return a copy that includes the `arguments` of `fit` that are not None."""
        arguments = {name: value for name, value in arguments.items() if value is not None}
        for name in arguments:
            if name not in {field.name for field in fields(self)}:
                raise InputError(Argument(name), " was given, but applies only to NIfTI or Analyze images")
            if getattr(self, name) is not None:
                raise InputError(Argument(name), f" was given both to fit and to {type(self).__name__}")
        return replace(self, **arguments)

    def _read_labels_and_runs(self, name: str, counts: Ints) -> tuple[Labels | None, Labels | None]:
        """Return each image's label and run, where given. `counts` is the number of images in each file."""
        labels, runs, n_images = None, None, int(counts.sum())
        if self.labels is not None:
            label_parts, run_parts = zip(*map(read_labels, as_list(self.labels)))
            labels = np.concatenate(label_parts)
            check_row_count("labels", len(labels), n_images, name)
            for k, count in enumerate(counts if len(label_parts) == len(counts) else ()):
                check_row_count(f"labels[{k}]", len(label_parts[k]), count, f"file {k + 1} of {name}")
            runs = None if any(part is None for part in run_parts) else np.concatenate(run_parts)
        if self.runs is not None:
            runs = read_runs(self.runs)
            check_row_count("runs", len(runs), n_images, name)
        return labels, runs

    def _build_design(self, name: str, n_images: int, values: Any, labels: Labels | None) -> Design | None:
        if labels is not None and values is not None:
            raise InputError(
                f"{name} has both ", Argument("labels"), " and ", Argument("design"), "; keep one"
            )
        if labels is not None:
            return build_label_design(labels, self.ignore)
        if len(parse_ignored_labels(self.ignore)):
            raise InputError(Argument("ignore"), f" is {self.ignore!r} but {name} has no labels")
        design = None if values is None else build_numeric_design(values)
        if design and len(design.matrix) != n_images:
            raise RowCountError(
                Argument("design"),
                f" has shape {design.matrix.shape} but {name} has {n_images} images;"
                f" expected ({n_images}, covariates)",
                ". Is it transposed?" if len(design.columns) == n_images > 1 else "",
            )
        return design

    def _build_units_and_design(self, name: str, counts: Ints, design: Any) -> tuple[Ints, Design | None]:
        """For images that are independent unless they share a run."""
        labels, runs = self._read_labels_and_runs(name, counts)
        units = np.arange(counts.sum()) if runs is None else encode_labels(runs)
        return units, self._build_design(name, len(units), design, labels)
