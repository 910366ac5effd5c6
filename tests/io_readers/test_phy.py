import numpy as np
import pytest

from topobayes.io import read_spikes


@pytest.fixture
def phy_recording(tmp_path, rng):
    """More spikes than are filtered at a time, in clusters 0 to 3."""
    samples, clusters = np.sort(rng.integers(0, 2**33, 100_000)), rng.integers(0, 4, 100_000)
    np.save(tmp_path / "spike_times.npy", samples.astype(np.uint64)[:, None])
    np.save(tmp_path / "spike_clusters.npy", clusters.astype(np.int32))
    (tmp_path / "params.py").write_text(
        f"dat_path = 'C:\\Users\\raw.bin'\r\nsample_rate = 2e4  # Hz\r\n"
        f"open({str(tmp_path / 'ran')!r}, 'w')\r\n"
    )
    (tmp_path / "cluster_group.tsv").write_text("cluster_id\tgroup\n0\tgood\n1\tnoise\n2\tmua\n77\tgood\n")
    (tmp_path / "cluster_KSLabel.tsv").write_text("cluster_id\tKSLabel\n0\tmua\n1\tgood\n2\tmua\n3\tgood\n")
    return tmp_path, samples / 2e4, clusters


@pytest.mark.parametrize(("labels", "kept"), [(None, [0, 2, 3]), ("good", [0]), ("mua, unsorted", [2, 3])])
def test_curation_is_honoured_and_params_is_not_run(phy_recording, labels, kept):
    directory, times, clusters = phy_recording
    spikes = read_spikes(directory, labels=labels)
    np.testing.assert_array_equal(spikes.times, times[np.isin(clusters, kept)])
    np.testing.assert_array_equal(spikes.units, clusters[np.isin(clusters, kept)])
    assert not (directory / "ran").exists()


def test_uncurated_directory_uses_templates_and_kilosort_labels(phy_recording):
    directory, times, clusters = phy_recording
    (directory / "cluster_group.tsv").write_text("cluster_id\tgroup\n")
    (directory / "spike_clusters.npy").rename(directory / "spike_templates.npy")
    np.testing.assert_array_equal(read_spikes(directory / "params.py").times, times)
    np.testing.assert_array_equal(read_spikes(directory, labels="good").units, clusters[clusters % 2 == 1])


def test_invalid_directories_raise(phy_recording):
    directory, times, _ = phy_recording
    with pytest.raises(ValueError, match="labelled great; its labels are good, mua, noise"):
        read_spikes(directory, labels="great")
    (directory / "params.py").unlink()
    with pytest.raises(ValueError, match="tick_rate=30000"):
        read_spikes(directory)
    assert read_spikes(directory, tick_rate=1e4).times.max() == pytest.approx(2 * times.max(), rel=1e-3)
    np.save(directory / "spike_clusters.npy", [1, 2])
    with pytest.raises(ValueError, match="100000 spike times but 2 cluster ids"):
        read_spikes(directory)
    (directory / "spike_times.npy").unlink()
    with pytest.raises(ValueError, match=r"(?s)no spike_times\.npy.*cluster_group\.tsv"):
        read_spikes(directory)


def test_empty_group_column_falls_back_to_kilosort_labels(phy_recording):
    directory, _, _ = phy_recording
    (directory / "cluster_group.tsv").write_text("cluster_id\tgroup\n0\t\n1\t\n")
    (directory / "cluster_info.tsv").write_text("cluster_id\tKSLabel\tgroup\n0\tgood\t\n1\tmua\t\n")
    assert set(read_spikes(directory, labels="good").units) == {0}


@pytest.mark.parametrize(
    ("sorter_ids", "expected"),
    [
        ([17, 3, 900, 5], [17, 900, 5]),
        (["a", "b", "c", "d"], ["a", "c", "d"]),
        ([17, 3, 17], [18, 20, 21]),  # 0 and 2 are a split, and 3 is a merge, made after the export
    ],
)
def test_spikeinterface_export_gives_the_sorter_ids(phy_recording, sorter_ids, expected):
    directory, _, clusters = phy_recording
    rows = "".join(f"{cluster}\t{unit}\n" for cluster, unit in enumerate(sorter_ids))
    (directory / "cluster_si_unit_ids.tsv").write_text(f"cluster_id\tsi_unit_id\n{rows}")
    by_cluster = dict(zip([0, 2, 3], expected))
    assert read_spikes(directory).units.tolist() == [by_cluster[c] for c in clusters if c != 1]


def test_probes_merge_with_distinct_ids(phy_recording):
    directory, times, clusters = phy_recording
    (second := directory / "second.csv").write_text("time,unit\n0.5,0\n0.6,7\n")
    merged = read_spikes([directory, second])
    np.testing.assert_array_equal(merged.times, np.r_[times[clusters != 1], 0.5, 0.6])
    np.testing.assert_array_equal(
        merged.units, np.r_[clusters[clusters != 1] + 1_000_000, 2_000_000, 2_000_007]
    )
    assert read_spikes([second]).units.tolist() == [0, 7]
    second.write_text("time,unit\n0.5,TT1\n")
    assert set(read_spikes([directory, second]).units) == {"1-0", "1-2", "1-3", "2-TT1"}
    for paths in ([], [directory, directory / "params.py"]):
        with pytest.raises(ValueError, match="distinct paths"):
            read_spikes(paths)
