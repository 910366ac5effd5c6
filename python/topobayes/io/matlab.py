"""The arguments of the MATLAB functions ComputeBayesMAP and tlsa_EM, saved in a .mat file."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._utils.types import Floats, PathLike
from .._utils.validation import as_numeric_array, check_positive
from ._matfile import read_matfile, read_variable_names
from ._messages import build_listing_error

_DECODER_VARIABLES = ("map", "spk", "dectimewin")


class DecoderInputs(NamedTuple):
    """The first four arguments of `topobayes.decode`, in its order."""

    rates: NDArray[Any]
    """(units, y bins, x bins), from ``map``."""
    counts: NDArray[Any]
    """(windows, units), from ``spk``."""
    window: float
    prior: NDArray[Any] | None


class TLSAInputs(NamedTuple):
    """The first three arguments of `topobayes.TLSA.fit`, in its order, with an entry for each subject."""

    images: list[Floats]
    coords: list[Floats]
    design: list[Floats]


def has_decoder_inputs(path: PathLike) -> bool:
    """Return whether a MATLAB file has most of the variables that `read_decoder_inputs` needs."""
    return len(set(_DECODER_VARIABLES) & set(read_variable_names(path))) > 1


def read_decoder_inputs(path: PathLike) -> DecoderInputs:
    """Read the arguments of ``ComputeBayesMAP``.

    Parameters
    ----------
    path
        A MATLAB file with ``map``, ``spk``, ``dectimewin`` and, optionally, ``mapprior``.

    Returns
    -------
    DecoderInputs
        ``topobayes.decode(*inputs)`` decodes them.
    """
    variables = _read_variables(path, _DECODER_VARIABLES, "mapprior")
    arrays = {name: _as_dense_array(f"{name} in {path}", value) for name, value in variables.items()}
    rates, prior = np.atleast_3d(arrays["map"]), arrays.get("mapprior", np.empty(0))
    if np.squeeze(prior).shape == np.squeeze(rates[0]).shape:
        prior = prior.reshape(rates.shape[1:])
    window = check_positive(f"dectimewin in {path}", arrays["dectimewin"])
    return DecoderInputs(rates, arrays["spk"], window, prior if prior.size else None)


def read_tlsa_inputs(path: PathLike) -> TLSAInputs:
    """Read the first argument of ``tlsa_EM``.

    Parameters
    ----------
    path
        A MATLAB file with a struct array ``data``: a design ``X``, images ``Y`` and coordinates ``R`` for
        each subject.

    Returns
    -------
    TLSAInputs
        ``topobayes.TLSA(n_sources).fit(*inputs)`` fits them.
    """
    data = _read_variables(path, ("data",))["data"]
    inputs = TLSAInputs([], [], [])
    for number, subject in enumerate(data if isinstance(data, list) else [data], 1):
        fields = list(subject) if isinstance(subject, dict) else []
        if not {"X", "Y", "R"} <= set(fields):
            raise build_listing_error(f"data({number}) in {path}", "needs the fields X, Y and R", fields)
        design, images, coords = (
            _as_dense_array(f"data({number}).{key} in {path}", subject[key]).astype(float) for key in "XYR"
        )
        inputs.images.append(images)
        # A row vector stands for a column where it has one value for each voxel or image.
        inputs.coords.append(coords.T if coords.shape == (1, images.shape[1]) else coords)
        inputs.design.append(design.T if design.shape == (1, len(images)) else design)
    return inputs


def _read_variables(path: PathLike, required: tuple[str, ...], *optional: str) -> dict[str, Any]:
    available = read_variable_names(path)
    if missing := [name for name in required if name not in available]:
        hint = f"In MATLAB: save('inputs.mat', {', '.join(map(repr, required))})"
        raise build_listing_error(path, f"has no {' or '.join(missing)}", available, hint)
    return read_matfile(path, [name for name in (*required, *optional) if name in available])


def _as_dense_array(name: str, value: Any) -> NDArray[Any]:
    return as_numeric_array(name, value.toarray() if hasattr(value, "toarray") else value)
