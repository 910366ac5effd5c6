"""Frame times, dummy scans and event files."""

import json

import nibabel
import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import make_first_level_design_matrix

import topobayes as tb
from tlsa_studies.synthetic import make_image, read_subject, save_image, simulate_bold
from topobayes.exceptions import DataWarning, InputError
from topobayes.tlsa.data import Scans, as_subjects, read_images

EVENTS = pd.DataFrame({"onset": [4.0, 20, 31], "duration": 3.0, "trial_type": ["a", "b", "a"]})


def build_subject(files, **options):
    return as_subjects(Scans(files, mask="all", **options))[0]


def compute_design(frame_times, events=EVENTS):
    return make_first_level_design_matrix(frame_times, events)[sorted(set(events.trial_type))].to_numpy()


@pytest.mark.parametrize("load", [str, nibabel.load])
def test_sidecars_are_inherited_and_shift_frame_times(rng, tmp_path, load):
    (tmp_path / "sub-01/func").mkdir(parents=True)
    path = save_image(tmp_path / "sub-01/func/sub-01_task-a_bold.nii.gz", simulate_bold(rng))
    (tmp_path / "task-a_bold.json").write_text('{"RepetitionTime": 3, "StartTime": 0.1}')
    (tmp_path / "task-b_bold.json").write_text('{"RepetitionTime": 1}')
    (tmp_path / "sub-01/func/sub-01_task-a_bold.json").write_text('{"StartTime": 1.5}')
    for start_time, expected in ((None, 1.5), (0, 0)):
        design = build_subject(load(path), events=EVENTS, start_time=start_time).design.matrix
        np.testing.assert_allclose(design, compute_design(expected + 3 * np.arange(20)), atol=1e-10)


def test_unusable_sidecar_timing_is_reported(rng, tmp_path):
    path, sidecar = save_image(tmp_path / "bold.nii", simulate_bold(rng)), tmp_path / "bold.json"
    for metadata in ({"VolumeTiming": [0, 2, 8]}, {"StartTime": "half"}):
        sidecar.write_text(json.dumps(metadata))
        with pytest.raises(InputError, match=next(iter(metadata))):
            build_subject(path, events=EVENTS)
    sidecar.write_text('{"SliceTimingCorrected": true}')
    with pytest.warns(DataWarning, match="no StartTime"):
        build_subject(path, events=EVENTS)


def test_dummy_scans_are_excluded_and_keep_their_times(rng):
    values = simulate_bold(rng, 60)
    values[..., :3] *= [1.3, 1.12, 1.04]
    values[..., 30:31] *= 1.2
    options = {"runs": np.arange(60) // 30, "events": [EVENTS, EVENTS]}
    with pytest.warns(DataWarning, match=r"4 non-steady-state volumes.*\[3, 1\]"):
        subject = build_subject(make_image(values), **options)
    np.testing.assert_allclose(subject.design.matrix[:30], compute_design(2.0 * np.arange(30)), atol=1e-10)
    expected = read_subject(build_subject([make_image(values[..., 3:30]), make_image(values[..., 31:])]))[0]
    np.testing.assert_allclose(read_subject(subject)[0], expected, atol=1e-9)
    new = read_images(subject.layout, Scans(make_image(values), runs=options["runs"], dummy_scans=[3, 1]))
    np.testing.assert_allclose(new, np.insert(expected, [0, 0, 0, 27], 0, axis=0), atol=1e-9)
    assert build_subject(make_image(values), dummy_scans=0, **options).n_images == 60


@pytest.mark.parametrize(("baseline", "offset", "noise"), [(1000, 5, 0), (0, 30, 0), (1000, 15, 10)])
def test_small_or_unscaled_offsets_are_not_dummy_scans(rng, baseline, offset, noise):
    values = (
        simulate_bold(rng, 30) - 1000 + baseline + noise * (-1) ** np.arange(30) * rng.uniform(0.5, 1, 30)
    )
    values[..., :2] += offset
    assert build_subject(make_image(values)).n_images == 30


@pytest.mark.parametrize(("duration", "area"), [(0, 1), (0.01, 0.01)])
@pytest.mark.parametrize("tr", [1.0, 2.0])
def test_short_event_area_is_independent_of_tr(rng, tr, duration, area):
    events = {"onset": [4], "duration": [duration]}
    design = build_subject(make_image(simulate_bold(rng, 50), tr=tr), events=events).design.matrix
    assert design.sum() * tr == pytest.approx(area, rel=0.03)


@pytest.mark.parametrize("tr", [0.8, 1.5, 2.5])
def test_onsets_in_volumes_are_rejected(rng, tr):
    events = pd.DataFrame({"onset": np.cumsum(rng.integers(9, 15, 14)), "duration": 3, "trial_type": "a"})
    n_volumes = events.onset.max() + 10
    seconds = events.assign(onset=events.onset * tr, duration=3 * tr)
    expected = compute_design(tr * np.arange(n_volumes), seconds)
    image = make_image(simulate_bold(rng, n_volumes) + 3 * expected[:, 0], tr=tr)
    with pytest.raises(InputError, match="counted in volumes"):
        build_subject(image, events=events)
    design = build_subject(image, events=events, event_units="volumes", tr=tr).design.matrix
    np.testing.assert_allclose(design, expected, atol=1e-10)


def test_long_final_rest_is_accepted_if_images_follow_seconds(rng):
    events = pd.DataFrame({"onset": np.cumsum(rng.integers(9, 15, 14)), "duration": 3, "trial_type": "a"})
    response = compute_design(1.5 * np.arange(n_volumes := events.onset.max() + 10), events)
    image = make_image(simulate_bold(rng, n_volumes) + 3 * response[:, 0], tr=1.5)
    np.testing.assert_allclose(build_subject(image, events=events).design.matrix, response, atol=1e-10)


def test_missing_onset_is_excluded(rng, tmp_path):
    (path := tmp_path / "events.tsv").write_text(EVENTS.to_csv(sep="\t", index=False) + "n/a\tn/a\tb\n")
    with pytest.warns(DataWarning, match="1 of 4 events"):
        design = build_subject(make_image(simulate_bold(rng)), events=path).design.matrix
    np.testing.assert_allclose(design, compute_design(2.0 * np.arange(20)), atol=1e-10)


def test_three_column_files(rng, tmp_path):
    texts = {"run-1_a": "4 3 1\n31 3 1", "run-1_b": "20\t3\t1", "run-2_a": "0 0 0", "run-2_b": "20 3 2"}
    a1, b1, a2, b2 = files = [tmp_path / f"{name}.txt" for name in texts]
    for file, text in zip(files, texts.values()):
        file.write_text(text)
    images, first = [make_image(simulate_bold(rng)) for _ in range(2)], compute_design(2.0 * np.arange(20))
    by_run = [{"a": a1, "b": b1}, {"a": a2, "b": b2}]
    for events in (files, [[a1, b1], [a2, b2]], {"a": [a1, a2], "b": [b1, b2]}, by_run):
        design = build_subject(images, events=events).design
        assert design.columns == ("a", "b")
        np.testing.assert_allclose(design.matrix, np.r_[first, first * [0, 2]], atol=1e-10)
    with pytest.raises(InputError, match="1 three-column files for the condition 'a'"):
        build_subject(images, events=[a1, b2])


def test_named_sessions_in_events_keep_their_order(rng):
    events = pd.concat([EVENTS.assign(session="pre"), EVENTS.assign(session="post", trial_type="c")])
    design = build_subject([make_image(simulate_bold(rng)) for _ in range(2)], events=events).design.matrix
    assert design[20:, 2].any()
    assert not design[:20, 2].any()


def test_calibration_survives_saving(rng, tmp_path):
    labels, values = np.tile(np.repeat(["a", "b"], 5), 12), simulate_bold(rng, 120)
    values[:2] += 0.3 * (labels == "a")
    model = tb.TLSA(1).fit(Scans(make_image(values), labels=labels, runs=np.arange(120) // 30, mask="all"))
    model.save(tmp_path / "fit")
    decoders = [fit.subjects_[0].volume_decoder(np.eye(2)) for fit in (model, tb.TLSA.load(tmp_path / "fit"))]
    assert model.subjects_[0].learn_noise_model().baseline_volumes != 20
    for index in range(5):
        np.testing.assert_allclose(*(decoder.push(values[..., index]) for decoder in decoders))


def test_unmodelled_events_are_logged(rng, caplog):
    events = {"onset": [2, 8, 14, 20, 26, 45], "duration": 2, "trial_type": [*"aaaa", None, "a"]}
    build_subject(make_image(simulate_bold(rng)), events=events, event_units="seconds")
    assert "1 events of events, which have no trial_type" in caplog.text
    assert "1 events of events, which start after" in caplog.text
