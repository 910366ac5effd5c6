"""Whole TLSA fits, against the textbook loop in NumPy, one dense product, and BrainIAK's TFA."""

import time

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import topobayes as tb
from harness import best_seconds, heading, row, run_peer
from topobayes.tlsa import SimulatedStudy, simulate_study


def run_textbook_loop(
    images: np.ndarray, design: np.ndarray, coords: np.ndarray, sources: np.ndarray
) -> np.ndarray:
    """The published 50 sweeps for one subject, with flat priors, from `sources` (centre, log width)."""
    sources = sources.copy()
    for _ in range(50):
        offsets = (coords.T - sources[:, :-1, None]) / np.exp(sources[:, -1:, None])
        distances = (offsets**2).sum(axis=1)
        basis = np.exp(-distances / 2)
        effects = np.linalg.lstsq(design, images, rcond=None)[0]
        activity = design @ np.linalg.lstsq(basis.T, effects.T, rcond=None)[0].T
        residual = images - activity @ basis
        for source, image, offset, distance, time_course in zip(
            sources, basis, offsets, distances, activity.T
        ):
            derivatives = image * np.vstack([offset / np.exp(source[-1]), distance])
            target = np.outer(time_course, source @ derivatives) + residual
            source[:] = np.linalg.solve(
                time_course @ time_course * derivatives @ derivatives.T, derivatives @ (time_course @ target)
            )
    return sources


def format_recovery(truth: np.ndarray, centers: list[np.ndarray]) -> str:
    tables = [cdist(*pair) for pair in zip(truth, centers)]
    count = sum((table[linear_sum_assignment(table)] < 1).sum() for table in tables)
    return f"{count} of {truth[..., 0].size}"


def print_result(
    study_name: str, method: str, seconds: float, topobayes_seconds: float, sources: str
) -> None:
    row(study_name, method, f"{seconds:.4g}", f"{seconds / topobayes_seconds:.3g}", sources)


def time_topobayes(name: str, study: SimulatedStudy) -> float:
    model = tb.TLSA(len(study.widths))
    seconds = best_seconds(lambda: model.fit(study.images, study.coords, study.design), 5)
    print_result(
        name,
        "topobayes",
        seconds,
        seconds,
        format_recovery(study.centers, [s.centers for s in model.subjects_]),
    )
    return seconds


def benchmark_small_study() -> None:
    study = simulate_study(10, 3, (26, 26, 24), 100, 5)
    name = f"3 subjects, {len(study.coords):,} voxels, 100 images, 5 covariates"
    topobayes_seconds = time_topobayes(name, study)
    initial = np.column_stack([study.centers.mean(axis=0), np.log(study.widths)])
    start = time.perf_counter()
    centers = [
        run_textbook_loop(y, x, study.coords, initial)[:, :-1] for y, x in zip(study.images, study.design)
    ]
    print_result(
        name,
        "textbook loop, started at the truth",
        time.perf_counter() - start,
        topobayes_seconds,
        format_recovery(study.centers, centers),
    )


def benchmark_without_design() -> None:
    study = simulate_study(50, 1, (36, 42, 31), 168, None)
    name = f"1 subject, {len(study.coords):,} voxels, 168 images, no design"
    topobayes_seconds, basis = time_topobayes(name, study), np.ones((50, len(study.coords)))
    product = best_seconds(lambda: [study.images[0] @ basis.T for _ in range(20)], 3) / 20
    print_result(name, "one images × basis product in NumPy", product, topobayes_seconds, "")
    if peer := run_peer("brainiak", "fit", images=study.images[0], coords=study.coords, n_sources=50):
        print_result(
            name,
            f"{peer['name']}, TFA",
            peer["seconds"],
            topobayes_seconds,
            format_recovery(study.centers, [peer["centers"]]),
        )


def main() -> None:
    heading("Study", "Method", "Seconds", "Times topobayes", "Sources within one voxel")
    benchmark_small_study()
    benchmark_without_design()


if __name__ == "__main__":
    main()
