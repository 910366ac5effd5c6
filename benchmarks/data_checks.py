"""False alarms of the data checks on valid simulated recordings, and their share of the time of predict."""

import sys
import warnings
from unittest import mock

import numpy as np

import topobayes as tb
from harness import best_seconds, heading, row
from topobayes.spikes import fitted_state

FIXED_SETTINGS = {"smoothing": 5, "shrinkage": 0.3, "tempering": 1, "prior": "flat", "movement_modes": False}
RANDOM_WALK = {"dynamics": "random_walk", "diffusion": 200, "jump_rate": 0.01}


def measure_exclusions(seed: int) -> tuple[float, float]:
    """Return the fractions of time and of units that are excluded from one random recording."""
    rng = np.random.default_rng(seed)
    unit_count, duration, kept_fraction = np.exp(rng.uniform(np.log([5, 60, 0.1]), np.log([150, 900, 1])))
    spikes, times, position = tb.simulate_recording(int(unit_count), duration, int(rng.integers(1, 3)), seed)
    spikes = {unit: train[rng.random(len(train)) < kept_fraction] for unit, train in spikes.items()}
    decoder = tb.SpikeDecoder(5, 0.1, **FIXED_SETTINGS, **RANDOM_WALK)
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always")
        decoder.fit(spikes, times, position, [0, 0.7 * duration])
        result = decoder.predict(spikes, [0.7 * duration, times[-1]], causal=True)
    messages = [str(record.message) for record in records if "stop firing" in str(record.message)]
    lost_count = sum(message.split("): ")[1].count(",") + 1 for message in messages)
    seconds = sum(decoder.excluded_.values()) + 0.1 * np.sum(~result.observed)
    return seconds / duration, lost_count / len(spikes)


def report_false_alarms(recording_count: int = 200) -> None:
    fractions = []
    for seed in range(recording_count):
        try:
            fractions.append(measure_exclusions(seed))
        except tb.exceptions.InputError as error:
            print(f"seed {seed}: {error}")
    heading("Recordings", "Refused", "Time excluded (mean, worst)", "Units excluded (mean, worst)")
    cells = (f"{x.mean():.3%}, {x.max():.1%}" for x in np.transpose(fractions))
    row(recording_count, recording_count - len(fractions), *cells)


def report_overhead() -> None:
    spikes, times, position = tb.simulate_recording(100, 1800)
    heading("Decoder (100 units, 30 min)", "predict", "Added by the checks")
    for name, window, options in (
        ("independent", 0.25, {}),
        ("independent", 0.02, {}),
        ("smoother", 0.05, RANDOM_WALK),
    ):
        decoder = tb.SpikeDecoder(4, window, **FIXED_SETTINGS, **options).fit(spikes, times, position)

        def predict(decoder: tb.SpikeDecoder = decoder) -> None:
            decoder.predict(spikes, [0, 1800])

        checked = best_seconds(predict, 7)
        with mock.patch.object(fitted_state, "check_spikes", lambda _, trains, *__: (trains, np.nan)):
            unchecked = best_seconds(predict, 7)
        row(f"{name}, {window} s", f"{1000 * checked:.1f} ms", f"{checked / unchecked - 1:.0%}")


if __name__ == "__main__":
    if "--overhead" not in sys.argv:
        report_false_alarms()
    if "--false-alarms" not in sys.argv:
        report_overhead()
