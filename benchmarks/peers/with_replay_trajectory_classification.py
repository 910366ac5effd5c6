"""Runs in replay_trajectory_classification's own interpreter."""

import itertools
import time

import numpy as np
from replay_trajectory_classification import Environment, RandomWalk, SortedSpikesDecoder

from harness import best_seconds


def untuned(bin_size):
    return SortedSpikesDecoder(Environment(place_bin_size=float(bin_size)), RandomWalk(movement_var=6.0))


def steps(position, counts, bin_size):
    """Seconds a step, on a grid that is all track."""
    decoder = untuned(bin_size).fit(position, counts)
    decoder.environment.is_track_interior_[1:-1, 1:-1] = True
    decoder.fit_initial_conditions()
    decoder.fit_state_transition(position, transition_type=decoder.transition_type)
    decoder.predict(counts[:5])  # compiles
    return {
        "bins": int(decoder.environment.is_track_interior_.sum()),
        "filter": best_seconds(lambda: decoder.predict(counts[:1000], is_compute_acausal=False), 2) / 1000,
        "smoother": best_seconds(lambda: decoder.predict(counts[:300]), 2) / 300,
    }


def time_switching(position, counts, bin_size, variance):
    """Seconds per step of the smoother, with stationary, continuous and fragmented states."""
    from replay_trajectory_classification import Identity, SortedSpikesClassifier, Uniform

    walk = RandomWalk(movement_var=float(variance))
    classifier = SortedSpikesClassifier(
        Environment(place_bin_size=float(bin_size), infer_track_interior=False),
        continuous_transition_types=[
            [Identity(), walk, Uniform()],
            [Identity(), walk, Uniform()],
            [Uniform()] * 3,
        ],
    ).fit(position, counts)
    classifier.predict(counts[:5])  # compiles
    count = 5000 if position.shape[1] == 1 else 400
    return {
        "bins": int(classifier.environments[0].is_track_interior_.sum()),
        "seconds": best_seconds(lambda: classifier.predict(counts[:count]), 2) / count,
    }


def decode_with_each_setting(position, counts, is_training, is_test, groups, bin_size, variances, deviations):
    """Filter and smoother estimates for each pair of settings. `groups` labels the encoding groups."""
    from replay_trajectory_classification import DiagonalDiscrete, ObservationModel, SortedSpikesClassifier

    estimates, labels = {"filter": [], "smoother": []}, np.unique(groups).tolist()
    training = position[~is_test], counts[~is_test], is_training[~is_test]
    for variance, deviation in itertools.product(variances, deviations):
        walk, environment = (
            RandomWalk(movement_var=float(variance)),
            Environment(place_bin_size=float(bin_size)),
        )
        options = {
            "sorted_spikes_algorithm_params": {
                "position_std": float(deviation),
                "use_diffusion": False,
                "block_size": None,
            }
        }
        if len(labels) == 1:
            decoder = SortedSpikesDecoder(environment, walk, **options).fit(*training)
        else:
            decoder = SortedSpikesClassifier(
                environment,
                [ObservationModel(encoding_group=label) for label in labels],
                [[walk] * len(labels)] * len(labels),
                DiagonalDiscrete(0.98),
                **options,
            ).fit(*training, groups[~is_test])
        results, centers = decoder.predict(counts[is_test]), environment.place_bin_centers_
        for mode, name in (("filter", "causal_posterior"), ("smoother", "acausal_posterior")):
            posterior = results[name].sum("state") if len(labels) > 1 else results[name]
            posterior = np.nan_to_num(posterior.values.reshape(is_test.sum(), -1, order="F"))
            estimates[mode] += [centers[posterior.argmax(1)].tolist(), (posterior @ centers).tolist()]
    return estimates


def decode_marks(spike_times, groups, marks, times, position, test_times, bin_size, settings):
    """Smoother estimates and seconds for each row of `settings`: variance, position s.d. and mark s.d."""
    from replay_trajectory_classification import ClusterlessDecoder

    def to_multiunits(starts):  # it takes one spike per group and step
        rows, is_inside = (
            np.searchsorted(starts, spike_times, side="right") - 1,
            (spike_times >= starts[0]) & (spike_times < starts[-1]),
        )
        ids, columns = np.unique(groups, return_inverse=True)
        multiunits = np.full((len(starts), marks.shape[1], len(ids)), np.nan)
        multiunits[rows[is_inside], :, columns[is_inside]] = marks[is_inside]
        return multiunits

    starts = np.arange(times[0], times[-1], test_times[1] - test_times[0])
    samples = np.column_stack([np.interp(starts, times, x) for x in position.T])
    estimates, seconds = [], []
    for variance, position_std, mark_std in settings.tolist():
        decoder = ClusterlessDecoder(
            Environment(place_bin_size=float(bin_size)),
            RandomWalk(movement_var=variance),
            clusterless_algorithm_params={"position_std": position_std, "mark_std": mark_std},
        ).fit(samples, to_multiunits(starts))
        start = time.perf_counter()
        posterior = decoder.predict(to_multiunits(test_times)).acausal_posterior.values
        seconds.append(time.perf_counter() - start)
        posterior, centers = (
            np.nan_to_num(posterior.reshape(len(test_times), -1, order="F")),
            decoder.environment.place_bin_centers_,
        )
        estimates += [centers[posterior.argmax(1)].tolist(), (posterior @ centers).tolist()]
    return {"estimates": estimates, "seconds": min(seconds)}
