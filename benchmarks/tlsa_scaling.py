"""How a TLSA fit with no design grows with voxels, sources and subjects: 300 images a subject."""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import topobayes as tb

IMAGE_COUNT = 300
BRAIN_SHAPE = (42, 52, 40)

# Sources, subjects, and the box around the ellipsoid of voxels.
STUDIES = [
    (700, 1, BRAIN_SHAPE),
    (100, 1, (67, 82, 64)),
    (100, 1, (53, 66, 50)),
    (100, 1, BRAIN_SHAPE),
    (100, 2, BRAIN_SHAPE),
    (100, 4, BRAIN_SHAPE),
    (100, 8, BRAIN_SHAPE),
]


def measure_fit(n_sources: int, n_subjects: int, shape: tuple[int, ...]) -> str:
    study = tb.tlsa.simulate_study(n_sources, n_subjects, shape, IMAGE_COUNT, None)
    start = time.perf_counter()
    model = tb.TLSA(n_sources).fit(study.images, study.coords)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return (
        f"| {n_sources} | {n_subjects} | {len(study.coords):,} | {seconds:.2f} | {len(model.objective_)}"
        f" | {peak / 1e9:.2f} | {(study.center_errors(model) < 1).mean():.1%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=len(STUDIES), help="run only the first ROWS studies")
    rows = parser.parse_args().rows
    print(
        "| Sources | Subjects | Voxels | Seconds | Iterations | Peak GB, with the images | Within one voxel |"
    )
    print("|--:|--:|--:|--:|--:|--:|--:|")
    for study in STUDIES[:rows]:
        # A new process isolates this study's peak memory.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(pool.submit(measure_fit, *study).result(), flush=True)


if __name__ == "__main__":
    main()
