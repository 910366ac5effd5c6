"""Runs in non_local_detector's own interpreter."""

import time

import numpy as np
from non_local_detector import ContFragSortedSpikesClassifier, Environment, RandomWalk, Uniform

from harness import best_seconds

STEP = 0.002


def time_switching(position, counts, bin_size, variance):
    """Seconds per step of the smoother, with its continuous and fragmented states."""
    times = STEP * np.arange(len(counts))
    spikes = [np.repeat(times, column) for column in counts.T]
    classifier = ContFragSortedSpikesClassifier(
        environments=Environment(place_bin_size=float(bin_size)),
        continuous_transition_types=[
            [RandomWalk(movement_var=float(variance)), Uniform()],
            [Uniform(), Uniform()],
        ],
    ).fit(times, position, spikes)
    count = len(times) if position.shape[1] == 1 else 4000

    def predict():
        return classifier.predict(spikes, times[:count])

    predict()  # compiles
    return {
        "bins": int(classifier.environments[0].is_track_interior_.sum()),
        "seconds": best_seconds(predict, 2) / count,
    }


def decode_marks(spike_times, groups, marks, times, position, test_times, bin_size, settings):
    """Smoother estimates and seconds for each row of `settings`: variance, position s.d. and mark s.d."""
    from non_local_detector import ClusterlessDecoder

    def split_by_group(is_selected):
        masks = [is_selected & (groups == group) for group in np.unique(groups)]
        return [spike_times[mask] for mask in masks], [marks[mask] for mask in masks]

    test = split_by_group((spike_times >= test_times[0]) & (spike_times < test_times[-1]))
    estimates, seconds = [], []
    for variance, position_std, mark_std in settings.tolist():
        decoder = ClusterlessDecoder(
            environments=Environment(place_bin_size=float(bin_size)),
            continuous_transition_types=[[RandomWalk(movement_var=variance)]],
            clusterless_algorithm_params={
                "position_std": position_std,
                "waveform_std": mark_std,
                "block_size": 10_000,
            },
            sampling_frequency=1 / np.median(np.diff(times)),
        ).fit(times, position, *split_by_group((spike_times >= times[0]) & (spike_times <= times[-1])))
        start = time.perf_counter()
        posterior = np.nan_to_num(decoder.predict(*test, test_times).acausal_posterior.values)
        seconds.append(time.perf_counter() - start)
        centers = decoder.environments[0].place_bin_centers_
        estimates += [centers[posterior.argmax(1)].tolist(), (posterior @ centers).tolist()]
    return {"estimates": estimates, "seconds": min(seconds)}
