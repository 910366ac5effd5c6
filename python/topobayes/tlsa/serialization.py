"""A fit as named arrays and JSON, for the archive. docs/tlsa-mathematics.md lists the arrays."""

from typing import Any, NamedTuple

import numpy as np

from .._utils.archive import Arrays
from .._utils.types import Floats
from .basis import Basis, BasisFunction
from .data import Layout, RunEffects
from .decoding.noise_model import CovariateLikelihood, DecodingModel
from .decoding.volume_decoder import build_decoder_arrays
from .results import GroupFit, SubjectFit

ARCHIVE_KIND = "TLSA fit"

_ARRAY_OPTIONS = ("start", "bounds", "prior_mean", "prior_precision")

# The stored keys. Those of the first three groups are also public attributes.
_GROUP_ARRAYS = ("parameters", "parameter_cov", "coupling")
_SUBJECT_ARRAYS = ("parameters", "parameter_cov", "weights")
_SUBJECT_SCALARS = ("noise_precision", "noise_inflation", "ridge", "explained", "magnitude")
_RUN_ARRAYS = ("design", "images", "units")
_LIKELIHOOD_ARRAYS = ("filters", "mean_image", "offset", "precision")


class FittedModel(NamedTuple):
    """The results of a fit, and the validated arguments of `TLSA` that produced them."""

    options: dict[str, Any]
    subjects: list[SubjectFit]
    group: GroupFit
    objective: Floats
    converged: bool


def encode_model(model: FittedModel) -> tuple[Arrays, dict[str, Any]]:
    """Return the arrays and metadata of `model`, without a custom basis function."""
    options, basis = dict(model.options), model.group.family
    arrays = {"objective": model.objective, "n_subjects": np.array([len(model.subjects)], np.int64)}
    arrays |= _add_prefix("group", {key: getattr(model.group, key) for key in _GROUP_ARRAYS})
    arrays |= _add_prefix("options", {key: options.pop(key) for key in _ARRAY_OPTIONS})
    subjects = []
    for index, fit in enumerate(model.subjects):
        subject_arrays, subject_metadata = _encode_subject(fit)
        arrays |= _add_prefix(f"subject{index}", subject_arrays)
        subjects.append(subject_metadata)
    return arrays, {
        "options": options if basis.is_gaussian else options | {"basis": None},
        "basis": basis.family if basis.is_gaussian else None,
        "converged": model.converged,
        "subjects": subjects,
    }


def decode_model(arrays: Arrays, metadata: dict[str, Any], function: BasisFunction | None) -> FittedModel:
    """Invert `encode_model`, given the custom basis `function` if the fit had one."""
    options = dict.fromkeys(_ARRAY_OPTIONS) | metadata["options"] | _select_prefix("options", arrays)
    options["basis"] = function or options["basis"]
    basis = Basis(function or metadata["basis"], exact=options["updates"] == "original")
    subjects = [
        _decode_subject(_select_prefix(f"subject{index}", arrays), subject_metadata, basis)
        for index, subject_metadata in enumerate(metadata["subjects"])
    ]
    group = GroupFit(
        basis, arrays["group/parameters"], arrays["group/parameter_cov"], arrays.get("group/coupling")
    )
    return FittedModel(options, subjects, group, arrays["objective"], metadata["converged"])


def _encode_subject(fit: SubjectFit) -> tuple[Arrays, dict[str, Any]]:
    layout_arrays, layout_metadata = fit.layout.to_archive()
    arrays = {key: getattr(fit, key) for key in _SUBJECT_ARRAYS} | _add_prefix("layout", layout_arrays)
    metadata = {key: getattr(fit, key) for key in _SUBJECT_SCALARS} | {"layout": layout_metadata}
    if fit.noise_gram is not None:
        arrays["noise_gram"] = fit.noise_gram
    if runs := fit.run_effects:
        arrays |= _add_prefix("runs", dict(zip(_RUN_ARRAYS, (runs.design, runs.images, runs.units))))
    if fit.noise_model is not None:
        arrays |= _add_prefix(
            "decoder", build_decoder_arrays(fit.get_likelihood(), fit.learn_noise_model(), fit.layout)
        )
        metadata["learned_noise"] = fit.learn_noise_model().likelihood is not None
    return {key: np.ascontiguousarray(array) for key, array in arrays.items()}, metadata


def _decode_subject(arrays: Arrays, metadata: dict[str, Any], basis: Basis) -> SubjectFit:
    runs, decoder, learned = _select_prefix("runs", arrays), _select_prefix("decoder", arrays), None
    if decoder:
        likelihood = CovariateLikelihood(*(decoder[key] for key in _LIKELIHOOD_ARRAYS))
        learned = DecodingModel(
            decoder["covariate_mean"],
            decoder["covariate_cov"],
            likelihood if metadata["learned_noise"] else None,
            decoder["baseline_volumes"].item() if "baseline_volumes" in decoder else None,
        )
    attributes: dict[str, Any] = {key: arrays[key] for key in _SUBJECT_ARRAYS}
    return SubjectFit(
        family=basis,
        layout=Layout.from_archive(_select_prefix("layout", arrays), metadata["layout"]),
        run_effects=RunEffects(*(runs[key] for key in _RUN_ARRAYS)) if runs else None,
        noise_model=learned,
        noise_gram=arrays.get("noise_gram"),
        **(attributes | {key: metadata[key] for key in _SUBJECT_SCALARS}),
    )


def _add_prefix(prefix: str, arrays: dict[str, Any]) -> Arrays:
    """Return `arrays` with `prefix` before each key, and without the values that are None."""
    return {f"{prefix}/{key}": array for key, array in arrays.items() if array is not None}


def _select_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Return the `arrays` whose keys start with `prefix`, without that prefix."""
    return {key[len(prefix) + 1 :]: array for key, array in arrays.items() if key.startswith(f"{prefix}/")}
