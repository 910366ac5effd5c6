import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import make_first_level_design_matrix

from tlsa_studies.synthetic import SHAPE, make_full_mask, make_image, read_subject, save_image, simulate_bold
from topobayes.exceptions import InputError
from topobayes.tlsa.data import RunEffects, Scans, Trials, as_subjects, read_images

LABELS = ["rest", "rest", "face", "face", "house", "house"] * 2
EVENTS = pd.DataFrame({"onset": [4, 30, 50], "duration": [6, 0, 4], "trial_type": ["b", "a", "b"]})


def simulate_scans(rng, n_volumes=12, **options):
    [subject] = as_subjects(
        Scans(make_image(simulate_bold(rng, n_volumes)), mask=make_full_mask(), **options)
    )
    return subject


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(LABELS),
        "\n".join(["Label", *LABELS]),
        "\n".join(["Stimuli shown", "", "label", *LABELS]),
        "\n".join(["what was shown", *LABELS]),
        "\n".join(["Run;Condition;rt", *(f"1;{label};0,5" for label in LABELS)]),
    ],
)
def test_label_tables_parse_with_or_without_header(rng, tmp_path, text):
    (tmp_path / "labels.csv").write_text(text)
    design = simulate_scans(rng, labels=tmp_path / "labels.csv").design
    assert design.columns == ("face", "house", "rest")
    assert [design.columns[k] for k in design.matrix.argmax(1)] == LABELS


def test_lag_shifts_labels_within_runs(rng):
    subject = simulate_scans(rng, labels=LABELS, runs=[0] * 6 + [1] * 6, lag=4.0)
    assert subject.design.labels.tolist() == ["", "", "rest", "rest", "face", "face"] * 2
    assert subject.n_images == 8


def test_event_design_matches_nilearn(rng, tmp_path):
    EVENTS.to_csv(tmp_path / "events.tsv", sep="\t", index=False)
    with pytest.warns(UserWarning, match="null duration"):
        expected = make_first_level_design_matrix(np.arange(40) * 2.0, EVENTS)[["a", "b"]]
    expected["a"] *= 50 / 2.0  # nilearn's impulse lasts tr / 50, and ours has the area of 1 s
    design = simulate_scans(rng, 40, events=tmp_path / "events.tsv").design
    np.testing.assert_allclose(design.matrix, expected, atol=1e-8)
    both = pd.concat([EVENTS.assign(run="y"), EVENTS.assign(run="x", trial_type="a")])
    design = simulate_scans(rng, 80, events=both, runs=["y"] * 40 + ["x"] * 40).design
    np.testing.assert_allclose(design.matrix[:40], expected, atol=1e-8)
    assert not design.matrix[40:, 1].any()


def test_sidecar_tr_overrides_header(rng, tmp_path):
    path = save_image(tmp_path / "task_bold.nii.gz", simulate_bold(rng, 40))
    (tmp_path / "task_bold.json").write_text('{"RepetitionTime": 3}')
    [subject] = as_subjects(Scans(path, events=EVENTS))
    np.testing.assert_array_equal(
        subject.design.matrix, simulate_scans(rng, 40, events=EVENTS, tr=3).design.matrix
    )


@pytest.mark.parametrize("ignore", [None, "rest", {"rest"}])
def test_cleaning_does_not_bias_differences_between_conditions(rng, ignore):
    labels = np.repeat(["rest", "a", "b", "a", "rest", "b", "c", "rest"], [9, 4, 4, 3, 2, 5, 8, 5])
    confounds = rng.normal(size=(40, 2)) + (labels == "a")[:, None]
    series = 1000 + 3 * (labels == "a") + 3 * (labels == "b") + 5 * (labels == "c") + confounds @ [2, 1]
    options = {
        "runs": [0] * 20 + [1] * 20,
        "confounds": confounds,
        "standardize": False,
        "mask": make_full_mask(),
    }
    [subject] = as_subjects(
        Scans(make_image(series * np.ones((*SHAPE, 1))), labels=labels, ignore=ignore, **options)
    )
    images, design = read_subject(subject)
    a, b, c = np.linalg.lstsq(design, images[:, 0], rcond=None)[0][:3]
    np.testing.assert_allclose([a - b, c - a], [0, 2], atol=1e-8)


def test_design_without_intercept_excludes_baseline(rng):
    design = rng.random((30, 2))
    values = (1000 + design @ [4, -1] + np.arange(30)) * np.ones((*SHAPE, 1))
    [subject] = as_subjects(
        Scans(make_image(values), standardize=False), design=design, mask=make_full_mask()
    )
    images, cleaned = read_subject(subject)
    np.testing.assert_allclose(np.linalg.lstsq(cleaned, images[:, 0], rcond=None)[0], [4, -1])
    np.testing.assert_allclose(subject.layout.design_offset, design.mean(0))


def test_missing_confound_is_imputed_only_in_first_row(rng, tmp_path):
    path = tmp_path / "confounds.tsv"
    path.write_text("x\tframewise_displacement\n0.5\tn/a\n" + "".join(f"{k % 3}\t{k}\n" for k in range(11)))
    assert simulate_scans(rng, confounds=path).confounds[0][0].tolist() == [0.5, 5.0]
    path.write_text(path.read_text().replace("\t4\n", "\tn/a\n"))
    with pytest.raises(InputError, match="'framewise_displacement' has no number in data row 6"):
        simulate_scans(rng, confounds=path)
    assert simulate_scans(rng, confounds=path, confound_columns=["x"]).confounds[0].shape == (12, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": LABELS[:-1]}, "labels has 11 rows but the image has 12 images"),
        ({"labels": LABELS, "ignore": "Rest"}, r"ignore has labels \['Rest'\]"),
        ({"labels": ["Face", *LABELS[1:]]}, "both 'Face' and 'face'"),
        ({"labels": LABELS, "events": EVENTS}, "both events and labels"),
        ({"labels": ["a"] * 6 + ["b"] * 6, "runs": [0] * 6 + [1] * 6}, "does not vary within any run"),
        ({"labels": [None] * 12}, "every label is missing"),
        ({"events": EVENTS.assign(onset=EVENTS.onset * 1000)}, "onsets up to 50000 but its run lasts 24 s"),
        ({"events": EVENTS, "runs": [0] * 6 + [1] * 6}, "describes 1 runs but the images have 2"),
        ({"events": EVENTS.drop(columns="onset")}, "no column 'onset'"),
        ({"events": EVENTS, "tr": 2000}, "give it in seconds"),
        ({"runs": [0, 1] * 6}, "has 1 volumes, too few"),
        ({"runs": [0] * 11 + ["#REF!"]}, "gives '#REF!' for image 12"),
        ({"confounds": np.ones((12, 9))}, "confound_columns"),
        ({"high_pass": 128}, "expected hertz"),
        ({"lag": 5}, "no labels"),
    ],
)
def test_invalid_arguments_raise_errors(rng, options, message):
    with pytest.raises(InputError, match=message):
        simulate_scans(rng, **options)


def test_subject_index_preserves_error_arguments(rng):
    with pytest.raises(InputError) as error:
        as_subjects([Scans(make_image(simulate_bold(rng)), lag=lag) for lag in (0, 4)])
    assert error.value.format_message({"lag": "--lag"}).startswith("subject 1: --lag is 4")


def test_conditions_are_matched_by_name_across_subjects(rng):
    images, coords = [rng.normal(size=(3, 5))] * 2, np.arange(5)
    first, second = as_subjects(images, coords, [["c10", "c2", "c2"], ["c1", "c10", "c1"]])
    assert first.columns == second.columns == ("c1", "c2", "c10")
    assert read_subject(first)[1].argmax(1).tolist() == [2, 1, 1]
    assert read_subject(second)[1].argmax(1).tolist() == [0, 2, 0]


def test_arguments_broadcast_to_subjects_without_copies(rng):
    images, coords, design = rng.normal(size=(2, 6, 5)), rng.normal(size=(5, 2)), rng.normal(size=(6, 2))
    for given in [(coords, design), ([coords] * 2, [design] * 2), (coords.tolist(), design.tolist())]:
        for subject, expected in zip(as_subjects(list(images), *given), images, strict=True):
            [run] = subject.iter_runs()
            assert np.shares_memory(run.images, expected)
            np.testing.assert_array_equal(run.design, design)
            np.testing.assert_array_equal(subject.layout.coords, coords)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((5, 3)), np.ones((5, 2))), "transposed"),
        ((np.ones((3, 5)), None), "coords is None"),
        ((np.full((3, 5), np.nan), np.ones((5, 2))), r"images\[0, 0\] is nan"),
        ((np.ones((3, 5)), np.ones((5, 2)), np.ones((2, 3))), "design has shape .* transposed"),
        (([np.ones((3, 5))] * 2, np.ones((5, 2)), [np.ones((3, 1))] * 3), "design has length 3"),
        (([np.ones((3, 5))] * 2, np.ones((5, 2)), [np.ones((3, 1)), np.ones((3, 2))]), "same ones"),
        ((np.ones((3, 5)), np.ones((5, 2)), None, "mni"), "applies only to NIfTI"),
        (([], None), "at least one subject"),
        ((iter(["a.nii"]),), r"sorted\(...\)"),
    ],
)
def test_invalid_arrays_raise_errors(arguments, message):
    with pytest.raises(InputError, match=message):
        as_subjects(*arguments)


def test_image_order_is_preserved_without_design(rng):
    images = rng.normal(size=(100, 5))
    [subject] = as_subjects(images, np.arange(5), runs=np.arange(100) % 3)
    np.testing.assert_array_equal(read_subject(subject)[0], images)


def test_run_effects_preserve_least_squares(rng):
    images, design, runs = rng.normal(size=(30, 5)), rng.normal(size=(30, 2)), np.arange(30) % 3
    [subject] = as_subjects(images, np.arange(5), design, runs=runs)
    effects = RunEffects.concatenate([RunEffects.from_run(run) for run in subject.iter_runs()])
    for run in range(3):
        rows = effects.units == run
        expected = np.linalg.pinv(design[runs == run]) @ images[runs == run]
        np.testing.assert_allclose(
            np.linalg.solve(effects.design[rows], effects.images[rows]), expected, atol=1e-6
        )


def test_epochs_match_equivalent_trials(rng):
    mne = pytest.importorskip("mne")
    info = mne.create_info(["Fz", "Cz", "Pz", "Oz", "eye"], 100.0, ["eeg"] * 4 + ["eog"])
    info["bads"] = ["Cz"]
    data, events = rng.normal(size=(6, 5, 7)), np.c_[np.arange(6) * 50, np.zeros(6, int), [1, 2] * 3]
    epochs = mne.EpochsArray(data, info, events, -0.02, {"standard": 1, "odd": 2}, verbose="error")
    with pytest.raises(InputError, match=r"Fz .* no position"):
        as_subjects(epochs)
    positions = rng.normal(size=(4, 3)) / 20
    epochs.set_montage(
        mne.channels.make_dig_montage(dict(zip(epochs.ch_names, positions)), coord_frame="head")
    )
    trials = Trials(
        data[:, [0, 2, 3]], 1000 * positions[[0, 2, 3]], epochs.times, labels=["standard", "odd"] * 3
    )
    subject, expected = as_subjects([epochs, trials])
    np.testing.assert_allclose(subject.layout.coords[8], [*(1000 * positions[2]), -0.01])
    np.testing.assert_equal(read_subject(subject), read_subject(expected))
    reordered = epochs.copy().reorder_channels(epochs.ch_names[::-1])
    np.testing.assert_array_equal(read_images(subject.layout, reordered), read_subject(subject)[0])


def test_list_of_spreadsheet_names_is_read_as_tables(rng, tmp_path):
    pytest.importorskip("openpyxl")
    pd.DataFrame({"label": LABELS}).to_excel(tmp_path / "labels.xlsx", index=False)
    assert simulate_scans(rng, labels=[str(tmp_path / "labels.xlsx")]).design.labels.tolist() == LABELS
