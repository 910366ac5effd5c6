"""The workflows of ``topobayes live`` and ``topobayes play``."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from .._utils.types import Floats
from .._utils.validation import check_positive
from ..exceptions import Argument, InputError
from ..live import lsl
from ..live.channels import EstimateEncoder, parse_region_masks
from ..live.driver import StreamDriver
from ..live.samples import SampleKind, iterate_blocks, match_units
from ..spikes import MarkedSpikes, SpikeDecoder
from ..spikes.data.spike_trains import SpikeTrains

_WARNING_INTERVAL_SECONDS = 5
_SHUTDOWN_TIMEOUT_SECONDS = 0.5  # LSL drops the samples that are unread when their outlet closes
_BLOCK_SECONDS = 0.01
_PLACEHOLDER_TICK_RATE = 1e6


def decode_stream(
    model: Path,
    input_name: str,
    output_name: str,
    regions: list[str],
    lateness: float,
    max_gap: float,
    tick_rate: float | None,
    timeout: float,
    trigger_region: str | None,
    trigger_arguments: dict[str, Any],
    **stream_arguments: Any,
) -> None:
    """Decode the LSL stream `input_name` and publish the estimates, until it ends or Ctrl-C is pressed."""
    max_gap, timeout = check_positive("max_gap", max_gap), check_positive("timeout", timeout)
    decoder = SpikeDecoder.load(model)
    codebook = decoder.state_.codebook
    known_units = codebook.group_ids.tolist() if codebook else decoder.units_
    masks = parse_region_masks(regions, decoder.grid_)
    stream_arguments["region"] = list(masks.values()) or None
    # Validate the arguments before waiting for the input, whose tick rate is not yet known.
    stream = decoder.stream(
        _PLACEHOLDER_TICK_RATE if tick_rate is None else tick_rate, 0, lateness, **stream_arguments
    )
    labels = EstimateEncoder(stream, list(masks), trigger_region, trigger_arguments).labels
    outlet = lsl.create_estimate_outlet(output_name, labels)
    print(f"Publishing {output_name}: {', '.join(labels)}\nWaiting for {input_name}", flush=True)

    with suppress(KeyboardInterrupt):
        inlet = lsl.open_spike_inlet(input_name, timeout, codebook.scales.shape[1] if codebook else 0)
        if (tick_rate := tick_rate or inlet.tick_rate) is None:
            raise InputError(f"the stream {input_name!r} states no tick_rate. Give ", Argument("tick_rate"))
        lateness_ticks = round(lateness * check_positive("the stream's tick_rate", tick_rate))
        units = match_units(inlet.unit_names, known_units)
        stream = decoder.stream(
            tick_rate, 0, lateness_ticks / tick_rate, units=units and units.values(), **stream_arguments
        )
        encoder = EstimateEncoder(stream, list(masks), trigger_region, trigger_arguments)
        driver = StreamDriver(
            stream,
            lambda result: outlet.push_chunk(encoder.encode(result)),
            tick_rate,
            lateness_ticks,
            round(max_gap * tick_rate),
            units,
        )
        noun = "groups" if codebook else "units"
        unit_counts = f"{len(units or known_units)} of the model's {len(known_units)} {noun}"
        print(f"Decoding {unit_counts} at {tick_rate:g} ticks per second", flush=True)
        stop_reason = _forward_samples(inlet, driver)
        del inlet  # unsubscribing tells the sender that all samples were read
        driver.finish()
        totals = (
            f"Windows: {driver.window_count:,}; spikes: {driver.spike_count:,}; gaps: {driver.gap_count:,}"
        )
        totals += f"; triggers: {encoder.trigger_count:,}" if trigger_region else ""
        print(f"{stop_reason}. {totals}. {_format_dropped_counts(driver)}", flush=True)
        lsl.wait_until(lambda: not outlet.have_consumers(), _SHUTDOWN_TIMEOUT_SECONDS)


def play_recording(
    trains: SpikeTrains | MarkedSpikes,
    epochs: Floats | None,
    output_name: str,
    speed: float,
    tick_rate: float,
    timeout: float,
) -> None:
    """Wait for a receiver, and send the spikes in `epochs` at `speed` times real time."""
    speed, timeout = check_positive("speed", speed), check_positive("timeout", timeout)
    tick_rate = check_positive("tick_rate", tick_rate)
    if isinstance(trains, MarkedSpikes):
        span, ids, mark_count = (
            trains.times[[0, -1]],
            np.unique(trains.group_ids).tolist(),
            trains.marks.shape[1],
        )
    else:
        span, ids, mark_count = np.array(trains.span), list(trains.times), 0
    if epochs is None:
        epochs = span.reshape(1, 2) + np.array([0, 1 / tick_rate])
    outlet = lsl.create_spike_outlet(output_name, tick_rate, [str(unit) for unit in ids], mark_count)
    print(f"Publishing {output_name}\nWaiting for a receiver", flush=True)
    played_seconds, last_tick = 0.0, 0.0
    try:
        if not lsl.wait_until(outlet.have_consumers, timeout):
            raise InputError(
                f"nothing subscribed to {output_name!r} in {timeout:g} s. Start topobayes live, or raise ",
                Argument("timeout"),
            )
        start_time, block_ticks = time.monotonic(), max(1, round(_BLOCK_SECONDS * tick_rate))
        for ticks, samples in iterate_blocks(trains, epochs, tick_rate, block_ticks):
            time.sleep(max(0, start_time + (played_seconds + ticks / tick_rate) / speed - time.monotonic()))
            if not outlet.have_consumers():
                print("The receiver disconnected.")
                break
            outlet.push_chunk(samples)
            played_seconds, last_tick = played_seconds + ticks / tick_rate, samples[-1, 0]
    except KeyboardInterrupt:
        timeout = _SHUTDOWN_TIMEOUT_SECONDS

    def send_end_sample() -> bool:
        # Repeated, because LSL detects a disconnected receiver only when it sends.
        outlet.push_sample([last_tick, 0, SampleKind.END, *[0] * mark_count])
        return not outlet.have_consumers()

    with suppress(KeyboardInterrupt):
        lsl.wait_until(send_end_sample, timeout)
    print(f"Played {played_seconds:,.2f} s.")


def _forward_samples(inlet: lsl.SpikeInlet, driver: StreamDriver) -> str:
    """Pass the samples of `inlet` to `driver`, and return the reason for stopping."""
    reported_count, next_warning_time = 0, 0.0
    try:
        for samples in inlet.read_chunks():
            driver.process_samples(samples)
            if driver.has_ended:
                return "The sender ended"
            if (
                time.monotonic() >= next_warning_time
                and (count := sum(driver.dropped_counts.values())) > reported_count
            ):
                print(f"Warning: {_format_dropped_counts(driver)}", file=sys.stderr, flush=True)
                reported_count, next_warning_time = count, time.monotonic() + _WARNING_INTERVAL_SECONDS
    except KeyboardInterrupt:
        return "Stopped"
    return "The sender disconnected"


def _format_dropped_counts(driver: StreamDriver) -> str:
    counts = [f"{count:,} {reason}" for reason, count in driver.dropped_counts.items() if count]
    return f"Samples dropped: {', '.join(counts) or 'none'}."
