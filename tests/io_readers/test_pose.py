"""Tables with confidence, body parts and several individuals."""

import h5py
import numpy as np
import pandas as pd
import pytest

from topobayes.io import read_position

FRAMES = np.arange(50)


def write_deeplabcut(path, *levels):
    """Point k is at (k, frame), and has a low likelihood in the first 10 (k + 1) frames."""
    names = (
        ["scorer", "individuals", "bodyparts", "coords"]
        if len(levels) > 1
        else ["scorer", "bodyparts", "coords"]
    )
    columns = pd.MultiIndex.from_product([["net"], *levels, ["x", "y", "likelihood"]], names=names)
    points = [
        (FRAMES * 0 + k, FRAMES, np.where(10 * (k + 1) > FRAMES, 0.02, 0.99))
        for k in range(len(columns) // 3)
    ]
    pd.DataFrame(np.concatenate(points).T, columns=columns).to_csv(path)
    return path


def assert_is_point(position, index):
    expected = np.where(FRAMES[:, None] < 10 * (index + 1), np.nan, np.c_[FRAMES * 0 + index, FRAMES])
    np.testing.assert_array_equal(position.values, expected)
    np.testing.assert_array_equal(position.times, FRAMES / 30)


@pytest.mark.parametrize("select", [None, "nose", "1,2,3", "1,nose_x,nose_y", "frame,nose"])
def test_deeplabcut_with_one_body_part(tmp_path, select):
    assert_is_point(read_position(write_deeplabcut(tmp_path / "a.csv", ["nose"]), select, tick_rate=30), 0)


def test_deeplabcut_with_several_animals(tmp_path):
    path = write_deeplabcut(tmp_path / "a.csv", ["m1", "m2"], ["nose", "tail_base"])
    assert_is_point(read_position(path, "nose", tick_rate=30, individual="m2"), 2)
    assert_is_point(read_position(path, "m1_tail_base", tick_rate=30), 1)
    for select in (None, "nose"):
        with pytest.raises(ValueError, match=r"several points: m1_nose.*select='m1_nose'"):
            read_position(path, select, tick_rate=30)
    with pytest.raises(ValueError, match="not a column of individual='m2'"):
        read_position(path, "1,2,3", tick_rate=30, individual="m2")
    with pytest.raises(ValueError, match="no individual called 'm3'"):
        read_position(path, "m1_nose", tick_rate=30, individual="m3")


def test_min_confidence(tmp_path):
    path = write_deeplabcut(tmp_path / "a.csv", ["nose"])
    assert np.isfinite(read_position(path, tick_rate=30, min_confidence=0).values).all()
    with pytest.raises(ValueError, match=r"'nose_likelihood' reaches min_confidence=1"):
        read_position(path, tick_rate=30, min_confidence=1)


@pytest.mark.parametrize(
    ("name", "is_applied"), [("confidence", True), ("Likelihood", True), ("score", False)]
)
def test_confidence_column_without_a_body_part(tmp_path, name, is_applied):
    (tmp_path / "a.csv").write_text(f"time,x,y,{name}\n0.5,1,2,0.1\n0.6,1,2,0.9\n")
    assert np.isnan(read_position(tmp_path / "a.csv").values[:, 0]).tolist() == [is_applied, False]


@pytest.mark.parametrize("suffix", [".csv", ".h5"])
def test_sleap_with_two_tracks(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    points = np.array([[[FRAMES * 0.0 + k], [FRAMES]] for k in range(2)])
    scores = np.array([[np.where(10 * (k + 1) > FRAMES, 0.02, 0.4)] for k in range(2)])
    if suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(tracks=points, point_scores=scores, node_names=[b"head"], track_names=[b"a", b"b"])
    else:
        rows = [
            f"{'ab'[k]},{frame},0.9,{k},{frame},{scores[k, 0, frame]}" for frame in FRAMES for k in range(2)
        ]
        path.write_text("\n".join(["track,frame_idx,instance.score,head.x,head.y,head.score", *rows]))
    with pytest.raises(ValueError, match=r"'track': a, b.*individual='a'"):
        read_position(path, tick_rate=30)
    assert_is_point(read_position(path, tick_rate=30, individual="b"), 1)


def test_numbered_animals_one_after_the_other_are_not_mixed(tmp_path):
    rows = [f"{animal},{frame / 4},{animal},{frame}" for animal in (1, 2) for frame in FRAMES]
    (tmp_path / "a.csv").write_text("\n".join(["animal_id,time,x,y", *rows]))
    with pytest.raises(ValueError, match="individual='1'"):
        read_position(tmp_path / "a.csv")
    assert (read_position(tmp_path / "a.csv", individual="2").values[:, 0] == 2).all()


def test_consecutive_tracks_are_one_animal(tmp_path):
    rows = [f"track_{row // 100},{(row - row // 100) / 4},{row},0" for row in range(200)]
    (tmp_path / "a.csv").write_text("\n".join(["track,time,x,y", *rows]))
    assert len(read_position(tmp_path / "a.csv").times) == 200


def test_untracked_instances_are_refused_and_a_coarse_clock_is_not(tmp_path, rng):
    times, x = np.repeat(np.arange(200) / 4, 2), np.cumsum(rng.normal(size=400)).round()
    np.savez(tmp_path / "a.npz", t=times, x=x)
    assert len(read_position(tmp_path / "a.npz").times) == 400
    offsets = rng.permuted(np.tile([0, 100], (200, 1)), axis=1).ravel()
    np.savez(tmp_path / "a.npz", t=times, x=x + offsets)
    with pytest.raises(ValueError, match=r"200 repeated times.*several animals"):
        read_position(tmp_path / "a.npz")
