"""Values that replace a fitted decoder's own, for one call or one stream."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from .._utils.validation import check_choice, check_positive
from ..exceptions import Argument, InputError, ParameterError
from .config import DecoderConfig
from .decoding import as_prior
from .settings import DYNAMICS, SWITCHING_MODES, Dynamics
from .state_space.grid import Grid, broadcast_to_axes


class Overrides(TypedDict, total=False):
    """See `SpikeDecoder.predict`."""

    window: float | None
    step: float | None
    dynamics: Literal["model"] | Dynamics
    tempering: float | None
    diffusion: ArrayLike | None
    jump_rate: float | None
    prior: Literal["flat"] | ArrayLike | None
    mode_speeds: Mapping[str, float] | None
    dwell_times: Mapping[str, float] | float | None


def convert_overrides(overrides: Mapping[str, Any], grid: Grid, config: DecoderConfig) -> dict[str, Any]:
    """Validate `overrides` and return them as the arguments of the core's `with_overrides`."""
    if unknown := overrides.keys() - Overrides.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given = {name: value for name, value in overrides.items() if value is not None}
    converted: dict[str, Any] = {
        name: check_positive(name, given[name], allow_zero=name == "jump_rate")
        for name in ("window", "step", "tempering", "jump_rate")
        if name in given
    }
    dynamics = overrides.get("dynamics", "model")
    check_choice("dynamics", dynamics, "model", *DYNAMICS)
    if dynamics == "model":
        dynamics = config.dynamics or ("random_walk" if "diffusion" in given else None)
    else:
        converted["dynamics"] = DYNAMICS.index(dynamics)
    if "diffusion" in given:
        converted["diffusion"] = broadcast_to_axes(
            "diffusion", given["diffusion"], grid.ndim, allow_zero=True
        ).tolist()
    if isinstance(prior := given.get("prior"), str):
        check_choice("prior", prior, "flat")
        prior = np.ones(grid.shape)
    if prior is not None:
        converted["prior"] = as_prior(prior, grid.shape).ravel().tolist()
    for name, modes in (("mode_speeds", SWITCHING_MODES[:2]), ("dwell_times", SWITCHING_MODES)):
        if name in given:
            if dynamics != "switching":
                raise InputError(Argument(name), " needs ", Argument("dynamics", "switching"))
            converted[name] = _list_by_mode(name, given[name], modes)
    for name in ("diffusion", "jump_rate"):
        if name in given and dynamics not in ("random_walk", "momentum"):
            raise InputError(Argument(name), " has no effect with ", Argument("dynamics", dynamics))
    if dynamics in ("random_walk", "momentum") and not (config.has_diffusion or "diffusion" in given):
        raise InputError(
            Argument("dynamics"),
            " need ",
            Argument("diffusion"),
            " here, since the decoder has none of its own; or fit it with these dynamics",
        )
    window = converted.get("window", config.window)
    step = converted.get("step", converted.get("window", config.effective_step))
    if dynamics and step < window:
        raise InputError(
            Argument("step"),
            f" ({step} s) is shorter than ",
            Argument("window"),
            f" ({window} s): with dynamics, overlapping windows would count spikes twice",
        )
    return converted


def _list_by_mode(name: str, values: Any, modes: tuple[str, ...]) -> list[float]:
    """Return one value per mode, with NaN for those that keep their default."""
    if not isinstance(values, Mapping):
        values = dict.fromkeys(modes if name == "dwell_times" else ["continuous"], values)
    if unknown := [mode for mode in values if mode not in modes]:
        raise ParameterError(name, unknown[0], f"one of {', '.join(modes)}", attribute="key")
    return [
        check_positive(name, values[mode], allow_zero=name == "mode_speeds") if mode in values else np.nan
        for mode in modes
    ]
