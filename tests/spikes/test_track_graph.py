import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import shortest_path

import topobayes as tb
from topobayes.spikes.data.tracking import Tracking
from topobayes.spikes.state_space import track_graph

NODES, EDGES = (
    np.array([(0, 0), (0, 60), (-40, 60), (40, 60), (40, 0)], float),
    [(0, 1), (2, 1), (1, 3), (3, 4)],
)
MAZE = tb.TrackGraph(NODES, EDGES)
SETTINGS = {
    "smoothing": 4,
    "shrinkage": 1,
    "tempering": 1,
    "diffusion": 50,
    "jump_rate": 0.01,
    "prior": "flat",
}


@pytest.fixture(scope="module")
def maze_recording():
    rng, times = np.random.default_rng(0), np.arange(0, 240, 0.02)
    route = NODES[[0, 1, 2, 1, 3, 4, 3, 1, 0]]
    position = np.column_stack([np.interp(times % 16, 2 * np.arange(9), x) for x in route.T])
    distances = MAZE.compute_distance(position, MAZE.get_points(np.linspace(0, 200, 40))[:, None])
    spikes = [np.repeat(times, rng.poisson(0.004 + 0.4 * np.exp(-(row**2) / 128))) for row in distances]
    return spikes, times, position + rng.normal(0, 1.5, position.shape)


def test_distance_equals_shortest_path_on_a_loop(rng):
    edges = np.array([*EDGES, (4, 0)])
    track, fractions = tb.TrackGraph(NODES, edges), rng.uniform(0.05, 0.95, 5)
    points = NODES[edges[:, 0]] + fractions[:, None] * (NODES[edges[:, 1]] - NODES[edges[:, 0]])
    lengths = np.zeros((10, 10))  # each point is a node that splits its edge
    for end in (0, 1):
        lengths[5 + np.arange(5), edges[:, end]] = np.linalg.norm(points - NODES[edges[:, end]], axis=1)
    assert_allclose(
        track.compute_distance(points[:, None], points),
        shortest_path(lengths, directed=False)[5:, 5:],
        atol=1e-12,
    )


def test_linearize_inverts_get_points(rng):
    linear = np.r_[rng.uniform(0, 200, 50), np.nan]
    assert_allclose(MAZE.linearize(MAZE.get_points(linear))[0], linear)
    assert_array_equal(MAZE.linearize([(-3, 10), (-20, 65), (np.nan, 0)])[1], [0, 1, -1])


def test_projection_does_not_flicker_at_a_junction(rng, monkeypatch):
    times = np.arange(0, 20, 0.02)
    position = np.column_stack(
        [np.interp(times, [0, 2, 18, 20], x) for x in ([0, 6, 6, 40], [0, 54, 54, 60])]
    )
    position += rng.normal(0, 0.5, position.shape)  # for 16 s it is equally near to two edges

    def count_edge_changes():
        return np.count_nonzero(np.diff(MAZE.linearize(Tracking(times, position, track=MAZE).position)[1]))

    assert count_edge_changes() <= 3
    monkeypatch.setattr(track_graph, "CONTINUITY_SECONDS", 1e-9)
    assert count_edge_changes() > 100


def test_samples_off_the_track_are_not_learned(maze_recording):
    spikes, times, position = maze_recording
    position = np.where((times > 200)[:, None], position / 10 + 200, position)  # a rest box
    decoder = tb.SpikeDecoder(4, 0.05, dynamics="random_walk", track=MAZE, **SETTINGS).fit(
        spikes, times, position
    )
    assert_allclose(decoder.occupancy_.sum(), 200, atol=0.1)


def test_mean_minimizes_expected_squared_distance(maze_recording):
    decoder = tb.SpikeDecoder(4, 0.05, track=MAZE, smoothing=4, shrinkage=1, tempering=0.3).fit(
        *maze_recording
    )
    result = decoder.predict(maze_recording[0], [0, 16], posterior=True)
    centers, candidates = MAZE.get_points(decoder.grid_.centers[0]), MAZE.get_points(np.linspace(0, 200, 801))
    variance = (result.posterior * MAZE.compute_distance(result.mean[:, None], centers) ** 2).sum(1)
    assert (
        variance
        <= (result.posterior @ MAZE.compute_distance(centers[:, None], candidates) ** 2).min(1) + 1e-9
    ).all()
    assert_allclose(np.linalg.norm(result.spread, axis=1), np.sqrt(variance), atol=1e-6)
    assert_allclose(result.map, centers[result.posterior.argmax(1)])
    assert_allclose(result.linear_position, decoder.grid_.centers[0][result.posterior.argmax(1)])


def test_edge_orientation_does_not_change_position(maze_recording):
    means = [
        tb.SpikeDecoder(4, 0.05, dynamics="random_walk", track=tb.TrackGraph(NODES, edges), **SETTINGS)
        .fit(*maze_recording)
        .predict(maze_recording[0], [0, 16])
        .mean
        for edges in (EDGES, [(1, 0), (3, 1), (1, 2), (3, 4)])
    ]
    assert np.median(np.abs(means[0] - means[1])) < 0.05


def test_momentum_is_accurate_and_survives_saving(maze_recording, tmp_path):
    decoder = tb.SpikeDecoder(4, 0.05, dynamics="momentum", track=MAZE).fit(*maze_recording, [0, 200])
    evaluation = tb.evaluate(decoder, *maze_recording, [200, 239])
    assert evaluation.median_error < 3
    assert evaluation.coverage() > 0.9
    decoder.save(tmp_path / "decoder")
    for copy in (tb.SpikeDecoder.load(tmp_path / "decoder"), pickle.loads(pickle.dumps(decoder))):
        assert_array_equal(copy.track.edges, EDGES)
        assert_array_equal(copy.predict(maze_recording[0], [200, 239]).mean, evaluation.decoded.mean)


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([(0, 5)], "indices from 0 to 4"),
        ([(0, 0)], "length 0"),
        ([(0, 1), (3, 4)], "not connected"),
        ([(0, 1), (1, 0)], "only once"),
        ([0, 1], "shape"),
        ([(0, 1.5)], "fractions"),
    ],
)
def test_invalid_edges_are_refused(edges, message):
    with pytest.raises(ValueError, match=message):
        tb.TrackGraph(NODES, edges)


@pytest.mark.parametrize("scale", [0.01, 100])
def test_position_in_another_unit_is_refused(maze_recording, scale):
    spikes, times, position = maze_recording
    with pytest.raises(ValueError, match="same unit"):
        tb.SpikeDecoder(4, 0.25, track=MAZE).fit(spikes, times, scale * position)


def test_track_files_give_the_same_graph(tmp_path):
    import scipy.io

    import topobayes.io

    rows = NODES[np.array(EDGES)].reshape(-1, 4)
    np.savetxt(tmp_path / "a.csv", rows, delimiter=";", header="X1;Y1;X2;Y2", comments="")
    np.savez(tmp_path / "b.npz", nodes=NODES, edges=EDGES)
    scipy.io.savemat(tmp_path / "c.mat", {"nodes": NODES, "edges": np.array(EDGES) + 1.0})
    for name in ("a.csv", "b.npz", "c.mat"):
        track = topobayes.io.read_track(tmp_path / name)
        assert_array_equal(track.nodes[track.edges].reshape(-1, 4), rows)
