"""The family-wise error rate of the default contrast, and its power for a simulated effect.

The noise is smooth in space and time. Every study is refitted, so its sources depend on the data
that are then tested. The naive t-test is a Bonferroni-corrected one of the same weights.
"""

import argparse
import os
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage, stats

import topobayes as tb

SHAPE, VOXEL_MM, N_SOURCES = (14, 14, 10), 3.0, 8
AFFINE = np.diag([VOXEL_MM] * 3 + [1.0])
EFFECT_CENTER, SHARED_CENTER = np.array([12.0, 15.0, 12.0]), np.array([27.0, 24.0, 15.0])
WIDTH_MM = 5.0


def make_gaussian(center, shape=SHAPE, affine=AFFINE):
    positions = nibabel.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    return np.exp(-((positions - center) ** 2).sum(axis=-1) / (2 * WIDTH_MM**2))[..., None]


def simulate_noise(rng, n_images, time_sigma):
    """Unit variance, with a spatial FWHM of 7 mm and, in a time series, a lag-one correlation of 0.78."""
    noise = ndimage.gaussian_filter(rng.normal(size=(*SHAPE, n_images)), (1, 1, 1, time_sigma), mode="wrap")
    return noise / noise.std()


def simulate_scans(rng, n_runs, effect):
    """Blocks of a and b, which both excite one source. They differ by `effect` in another source."""
    labels = np.concatenate([np.repeat(rng.permutation(["a", "b", "rest"] * 2), 5) for _ in range(n_runs)])
    values = 1000 + simulate_noise(rng, len(labels), 1) + make_gaussian(SHARED_CENTER) * (labels != "rest")
    values += effect * make_gaussian(EFFECT_CENTER) * (labels == "a")
    image = nibabel.Nifti1Image(values, AFFINE)
    return tb.Scans(image, labels=labels, runs=np.repeat(np.arange(n_runs), 30), mask="all")


def run_contrast(model, *contrast, **options):
    return model, model.contrast(*contrast, **options)


def make_run_study(n_runs):
    return lambda rng, effect: run_contrast(
        tb.TLSA(N_SOURCES).fit(simulate_scans(rng, n_runs, effect)), "a - b"
    )


def make_group_study(n_subjects):
    def run_study(rng, effect):
        subjects = [simulate_scans(rng, 1, effect) for _ in range(n_subjects)]
        return run_contrast(tb.TLSA(N_SOURCES).fit(subjects), "a - b")

    return run_study


def run_covariate_study(rng, effect):
    age = rng.normal(size=20)
    maps = (
        simulate_noise(rng, 20, 0)
        + 2 * make_gaussian(SHARED_CENTER)
        + effect * make_gaussian(EFFECT_CENTER) * age
    )
    subjects = [nibabel.Nifti1Image(maps[..., k], AFFINE) for k in range(20)]
    return run_contrast(tb.TLSA(N_SOURCES).fit(subjects, mask="all"), covariates=age)


def run_map_design_study(rng, effect):
    age = rng.normal(size=20)
    maps = nibabel.Nifti1Image(
        simulate_noise(rng, 20, 0)
        + 2 * make_gaussian(SHARED_CENTER)
        + effect * make_gaussian(EFFECT_CENTER) * age,
        AFFINE,
    )
    design = {"mean": np.ones(20), "age": age}
    return run_contrast(tb.TLSA(N_SOURCES).fit(tb.Maps(maps, mask="all"), design=design), "age")


def make_haxby_study(directory):
    """Within each run, the eight blocks permute their labels. The effect is in standard deviations."""
    bold = nibabel.load(directory / "bold.nii.gz")
    values, (labels, runs) = bold.get_fdata(), np.loadtxt(directory / "labels.tsv", str, skiprows=1).T
    classes = np.setdiff1d(labels, "rest")
    std = np.mean([values[..., runs == run].std(axis=-1, keepdims=True) for run in np.unique(runs)], axis=0)
    effect_map = std * make_gaussian(EFFECT_CENTER * [1, 1, 0], bold.shape[:3], bold.affine)

    def run_study(rng, effect):
        shuffled = labels.copy()
        for run in np.unique(runs):
            rows = (runs == run) & (labels != "rest")
            shuffled[rows] = rng.permutation(classes)[np.searchsorted(classes, labels[rows])]
        image = nibabel.Nifti1Image(values + effect * effect_map * (shuffled == "face"), bold.affine)
        scans = tb.Scans(image, labels=shuffled, runs=runs, mask=directory / "mask.nii.gz")
        return run_contrast(tb.TLSA(20).fit(scans), "face - house")

    return run_study


def measure_error_rate(study, n_studies, rng):
    """The family-wise error of the default, and of a t-test that ignores how the sources were fitted."""
    results = [study(rng, 0.0)[1] for _ in range(n_studies)]
    naive_rejections = [2 * stats.t.sf(np.abs(r.t).max(), r.n - 1) * len(r.t) <= 0.05 for r in results]
    return np.mean([r.significant.any() for r in results]), np.mean(naive_rejections)


def measure_power(study, effect, n_studies, rng):
    """Return the rates of a significant positive source on the effect (cosine > 0.5) and off it (< 0.05)."""
    detections = []
    for _ in range(n_studies):
        model, result = study(rng, effect)
        coords = result.layout.coords
        basis = model.group_.basis(coords)
        center = EFFECT_CENTER.clip(coords.min(axis=0), coords.max(axis=0))  # a single slice lies at z = 0
        effect_map = np.exp(-((coords - center) ** 2).sum(axis=1) / (2 * WIDTH_MM**2))
        cosines = basis @ effect_map / np.linalg.norm(basis, axis=1) / np.linalg.norm(effect_map)
        is_on_target = (cosines > 0.5) & (result.effect > 0)
        detections.append([result.significant[is_on_target].any(), result.significant[cosines < 0.05].any()])
    return np.mean(detections, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=400, help="null studies for each row")
    parser.add_argument("--only", default="", help="run the rows whose name contains this text")
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("TOPOBAYES_DATA"), help="public recordings"
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rows = [
        ("12 runs", make_run_study(12), 2.0),
        ("6 runs", make_run_study(6), 4.0),
        ("4 runs", make_run_study(4), 4.0),
        ("12 subjects", make_group_study(12), 2.0),
        ("4 subjects", make_group_study(4), 4.0),
        ("20 subjects against a covariate", run_covariate_study, 2.0),
        ("20 maps with a design", run_map_design_study, 2.0),
    ]
    if options.data:
        rows.append(("Haxby, blocks shuffled", make_haxby_study(options.data / "images/haxby"), 1.5))
    print("| Test across | Error rate | Naive t-test | Effect peak | Power | Off-target rate |")
    print("|---|---|---|---|---|---|")
    for name, study, effect in rows:
        if options.only in name:
            rng = np.random.default_rng(options.seed)
            error, naive = measure_error_rate(study, options.studies, rng)
            power, off_target = measure_power(study, effect, max(1, options.studies // 4), rng)
            print(
                f"| {name} | {error:.1%} | {naive:.1%} | {effect} | {power:.0%} | {off_target:.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
