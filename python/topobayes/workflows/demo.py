"""Simulating both kinds of data, and running the commands on them."""

import contextlib
import io
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .._utils.optional import require_extra
from .._utils.types import Floats
from ..spikes import simulate_recording
from ..tlsa import TLSA
from .log import print_status
from .output import REPORT_FILE, SUMMARY_FILE, OutputDirectory, check_output_directory, open_output_directory
from .tlsa import MODEL_FILE

_VOXEL_MM = 4.0
_IMAGE_SHAPE = (24, 28, 20)
_CONDITIONS = ("faces", "places", "tools", "words")
_SOURCE_COUNT, _SUBJECT_COUNT, _RUN_COUNT, _MAPS_PER_RUN = 8, 3, 8, 8


def simulate_and_analyze(
    command_line: str, directory: Path, seed: int, force: bool, run_command: Callable[[list[str]], None]
) -> None:
    """Write simulated data, and analyze them with `run_command`, so that each report shows a real command."""

    def get_headline(command: str, *arguments: str) -> str:
        with contextlib.redirect_stdout(io.StringIO()):
            run_command(
                [command, *arguments, f"--out={directory / command}", *(["--force"] if force else [])]
            )
        return json.loads((directory / command / SUMMARY_FILE).read_bytes())["headline"]

    data = directory / "data"
    for name in ("data", "decode", "tlsa"):
        check_output_directory(directory / name, force)
    print_status("Simulating")
    with open_output_directory(data, force, [], command_line) as output:
        _write_recording(output, seed)
        centers = _write_study(output, seed)

    headline = get_headline(
        "decode", f"--spikes={data / 'spikes.csv'}", f"--position={data / 'position.csv'}"
    )
    print(f"Spikes. {headline}\nReport: {directory / 'decode' / REPORT_FILE}\n")

    maps = [str(data / f"sub-{k + 1}_maps.nii.gz") for k in range(_SUBJECT_COUNT)]
    files = [f"--mask={data / 'mask.nii.gz'}", f"--labels={data / 'labels.csv'}"]
    headline = get_headline("tlsa", *maps, "--kind=maps", "--subjects", *files, f"--sources={_SOURCE_COUNT}")
    fitted = np.array([fit.centers for fit in TLSA.load(directory / "tlsa" / MODEL_FILE).subjects_])
    errors = np.linalg.norm(centers[:, :, None] - fitted[:, None], axis=3).min(axis=2)
    print(
        f"Images. {headline} Of {errors.size} true sources, {(errors < _VOXEL_MM).sum()} were found within a"
        f" voxel; the median error was {np.median(errors):.1f} mm."
    )
    print(f"Report: {directory / 'tlsa' / REPORT_FILE}")


def _write_recording(output: OutputDirectory, seed: int) -> None:
    recording = simulate_recording(duration=300, seed=seed)
    times = np.concatenate(list(recording.spikes.values()))
    units = np.repeat(list(recording.spikes), [len(train) for train in recording.spikes.values()])
    order = np.argsort(times)
    output.write_table("spikes.csv", {"time": times[order].round(5), "unit": units[order]})
    x, y = recording.position.round(2).T
    output.write_table("position.csv", {"time": recording.position_times.round(5), "x (cm)": x, "y (cm)": y})


def _write_study(output: OutputDirectory, seed: int) -> Floats:
    """Write noisy maps of sources in an ellipsoidal mask, and return each subject's true centres in mm."""
    with require_extra("cli"):
        import nibabel
        from nibabel.affines import apply_affine, from_matvec

    rng = np.random.default_rng(seed)
    radii = _VOXEL_MM * np.array(_IMAGE_SHAPE) / 2
    affine = from_matvec(_VOXEL_MM * np.eye(3), _VOXEL_MM / 2 - radii)
    coords = apply_affine(affine, np.moveaxis(np.indices(_IMAGE_SHAPE), 0, -1))
    mask = np.linalg.norm(coords / radii, axis=-1) < 1
    output.write_file("mask.nii.gz", nibabel.Nifti1Image(mask.astype(np.uint8), affine).to_filename)

    runs, map_indices = np.divmod(np.arange(_RUN_COUNT * _MAPS_PER_RUN), _MAPS_PER_RUN)
    conditions = map_indices % len(_CONDITIONS)
    output.write_table("labels.csv", {"label": np.array(_CONDITIONS)[conditions], "run": runs + 1})

    octants = 2 * np.indices((2, 2, 2)).reshape(3, -1).T - 1  # one source in each, so that none coincide
    group = octants * radii * rng.uniform(0.15, 0.5, octants.shape)
    centers = group + rng.normal(0, 1.5, (_SUBJECT_COUNT, *group.shape))
    widths = rng.uniform(5, 9, _SOURCE_COUNT)
    weights = rng.normal(0, 0.6, (len(_CONDITIONS), _SOURCE_COUNT))
    for k, subject_centers in enumerate(centers, 1):
        basis = np.exp(-0.5 * (np.linalg.norm(coords[..., None, :] - subject_centers, axis=-1) / widths) ** 2)
        activity = weights[conditions] + rng.normal(0, 0.6, (len(conditions), _SOURCE_COUNT))
        maps = (basis @ activity.T + rng.normal(size=(*_IMAGE_SHAPE, len(conditions)))) * mask[..., None]
        output.write_file(
            f"sub-{k}_maps.nii.gz", nibabel.Nifti1Image(maps.astype(np.float32), affine).to_filename
        )
    return centers
