"""Lab Streaming Layer streams. Every wait is made of short calls, so that Ctrl-C interrupts it."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .._utils.optional import require_extra
from ..exceptions import Argument, InputError, ParameterError
from .samples import SPIKE_CHANNELS

with require_extra("live"):
    import pylsl
    from pylsl.util import LostError
    from pylsl.util import TimeoutError as LslTimeoutError

_BUFFER_LENGTH = 10_000  # hundreds of samples, after which LSL drops the oldest
_CONNECT_TIMEOUT_SECONDS = 5.0
_RESOLVE_SECONDS = 1.0
_POLL_SECONDS = 0.1


@dataclass
class SpikeInlet:
    """An open spike stream, and the entries of its description."""

    inlet: Any
    tick_rate: float | None
    unit_names: list[str]

    def read_chunks(self) -> Iterator[list[list[float]]]:
        """Yield samples as they arrive, until the sender disconnects."""
        try:
            while True:
                if (sample := self.inlet.pull_sample(_POLL_SECONDS)[0]) is not None:
                    yield [sample]
                    yield self.inlet.pull_chunk()[0]
        except LostError:
            return
        except NotImplementedError as error:
            raise InputError("pylsl cannot read int64 channels on this platform. Send double64") from error


def open_spike_inlet(name: str, timeout: float, mark_count: int = 0) -> SpikeInlet:
    """Wait up to `timeout` seconds for the spike stream `name`, and subscribe to it."""
    if "'" in name:
        raise ParameterError("input_name", name, "a name with no apostrophe, which LSL cannot resolve")
    deadline = time.monotonic() + timeout
    while not (found := pylsl.resolve_byprop("name", name, timeout=min(timeout, _RESOLVE_SECONDS))):
        if time.monotonic() >= deadline:
            raise InputError(
                f"no LSL stream named {name!r} appeared in {timeout:g} s. Start the sender, check ",
                *(Argument("input_name"), ", or raise ", Argument("timeout")),
            )
    # A query returns at the first reply, so only a query for two streams finds a duplicate.
    found = pylsl.resolve_byprop("name", name, minimum=2, timeout=_RESOLVE_SECONDS) or found
    if len(found) > 1:
        raise InputError(
            f"{len(found)} LSL streams are named {name!r}; expected one. Stop or rename the others"
        )
    if found[0].channel_count() != 3 + mark_count or found[0].channel_format() not in (
        pylsl.cf_double64,
        pylsl.cf_int64,
    ):
        raise InputError(
            f"the stream {name!r} does not have three double64 or int64 channels: tick, unit, kind"
            + (f", followed by the model's {mark_count} marks" if mark_count else "")
        )
    inlet = pylsl.StreamInlet(found[0], _BUFFER_LENGTH, recover=False)
    try:
        info = inlet.info(_CONNECT_TIMEOUT_SECONDS)
        inlet.open_stream(_CONNECT_TIMEOUT_SECONDS)
    except (LostError, LslTimeoutError) as error:
        raise InputError(f"the stream {name!r} was found but does not respond. Is a firewall on?") from error
    units, entry = [], info.desc().child("units").child("unit")
    while not entry.empty():
        units.append(entry.child_value())
        entry = entry.next_sibling("unit")
    rate_text = info.desc().child_value("tick_rate")
    try:
        return SpikeInlet(inlet, float(rate_text) if rate_text else None, units)
    except ValueError as error:
        raise InputError(f"the stream {name!r} has the tick_rate {rate_text!r}; expected a number") from error


def create_spike_outlet(name: str, tick_rate: float, units: Sequence[str], mark_count: int = 0) -> Any:
    """Create a stream of spikes."""
    info = _create_stream_info(name, "Spikes", [*SPIKE_CHANNELS, *(f"mark{k}" for k in range(mark_count))])
    info.desc().append_child_value("tick_rate", repr(tick_rate))
    unit_list = info.desc().append_child("units")
    for unit in units:
        unit_list.append_child_value("unit", unit)
    return pylsl.StreamOutlet(info, max_buffered=_BUFFER_LENGTH)


def create_estimate_outlet(name: str, labels: Sequence[str]) -> Any:
    """Create a stream of estimates."""
    return pylsl.StreamOutlet(_create_stream_info(name, "Position", labels))


def wait_until(is_done: Callable[[], bool], timeout: float) -> bool:
    """Return whether `is_done` became true within `timeout` seconds."""
    for _ in range(math.ceil(timeout / _POLL_SECONDS)):
        if is_done():
            return True
        time.sleep(_POLL_SECONDS)
    return is_done()


def _create_stream_info(name: str, content_type: str, labels: Sequence[str]) -> Any:
    """Describe a stream of double64 channels: pylsl has no int64 on Windows or on 32-bit systems."""
    if not name:
        raise ParameterError("output_name", name, "a non-empty name")
    info = pylsl.StreamInfo(name, content_type, len(labels), pylsl.IRREGULAR_RATE, "double64", source_id="")
    info.set_channel_labels(list(labels))
    return info
