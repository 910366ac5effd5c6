"""``topobayes tlsa``."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from ..workflows.log import use_option_names
from .options import ForceOption, OutputOption, declare_option


class ImageKind(str, Enum):
    """The choices of ``--kind``."""

    scans = "scans"
    maps = "maps"


def tlsa(
    context: typer.Context,
    images: Annotated[
        list[str],
        typer.Argument(
            metavar="IMAGES",
            help="Image files, a BIDS or fMRIPrep directory, or a MATLAB struct array of X, Y and R.",
        ),
    ],
    sources: Annotated[int, typer.Option(min=1, metavar="K", help="How many sources to fit.")],
    out: OutputOption,
    task: Annotated[
        str | None, declare_option("NAME", "The task in a BIDS directory, if it has several.")
    ] = None,
    space: Annotated[str | None, declare_option("NAME", "Its space, if it has several.")] = None,
    entities: Annotated[
        list[str] | None,
        typer.Option(
            "--entity", metavar="KEY-LABEL", help="Select only these, as in sub-01, ses-2 or res-2."
        ),
    ] = None,
    raw_directory: Annotated[
        Path | None, declare_option("DIR", "The BIDS data set with the events. [default: found from IMAGES]")
    ] = None,
    mask: Annotated[
        list[str] | None, declare_option("FILE|mni|all", "The voxels to fit. [default: computed]")
    ] = None,
    resample_mask: Annotated[
        bool, typer.Option("--resample-mask", help="The mask is on another grid of the same space.")
    ] = False,
    orientation: Annotated[
        str | None, declare_option("NAME", "radiological or neurological, for files that do not say which.")
    ] = None,
    labels: Annotated[
        list[str] | None, declare_option("FILE", "A table with the label, and optionally run, of each image.")
    ] = None,
    events: Annotated[
        list[str] | None,
        declare_option("FILE", "BIDS or FSL events, instead of labels. With a directory, only 'none'."),
    ] = None,
    event_units: Annotated[
        str | None,
        declare_option("UNIT", "seconds or volumes. [default: seconds, checked against the images]"),
    ] = None,
    start_time: Annotated[
        float | None,
        declare_option("SECONDS", "The time of each run's first volume. [default: StartTime, or 0]"),
    ] = None,
    dummy_scans: Annotated[
        int | None, declare_option("N", "Exclude each run's first N volumes. [default: detected]")
    ] = None,
    ignore: Annotated[
        list[str] | None, declare_option("LABEL", "Exclude this label or trial type, such as rest.")
    ] = None,
    contrast: Annotated[
        list[str] | None, declare_option("TEXT", "Test this, as in 'face - house', or 'mean'.")
    ] = None,
    covariates: Annotated[
        Path | None, declare_option("FILE", "A table with a row for each subject or map.")
    ] = None,
    against: Annotated[str | None, declare_option("COLUMN", "Test the slope against this covariate.")] = None,
    kind: Annotated[
        ImageKind | None,
        typer.Option(
            help="Scans are cleaned run by run, and maps never. [default: maps if each file is one volume]"
        ),
    ] = None,
    subjects: Annotated[
        bool,
        typer.Option(
            "--subjects", help="Each file is a subject. [default: by sub-<id> in the paths of scans]"
        ),
    ] = False,
    confounds: Annotated[
        list[str] | None,
        declare_option(
            "FILE|NAME",
            "A table of signals to remove from the scans. With a directory: basic (the default), simple,"
            " scrubbing, compcor, ica_aroma or none.",
        ),
    ] = None,
    confound_columns: Annotated[
        str | None, declare_option("NAMES", "Its columns or patterns, with commas. [default: all]")
    ] = None,
    tr: Annotated[
        float | None, declare_option("SECONDS", "Time between volumes. [default: from sidecar or header]")
    ] = None,
    lag: Annotated[
        float | None, declare_option("SECONDS", "Delay of the response after the labels. [default: 0]")
    ] = None,
    high_pass: Annotated[float | None, declare_option("HZ", "Remove slower drifts than this.")] = None,
    decoding: Annotated[
        bool | None,
        typer.Option(
            help="Decode held-out runs or subjects, with a fit on this machine for each fold."
            " [default: unless --scheduler]",
            show_default=False,
        ),
    ] = None,
    scheduler: Annotated[
        str | None, declare_option("ADDRESS", "Fit on this Dask cluster, as in tcp://node1:8786.")
    ] = None,
    checkpoint: Annotated[
        Path | None, declare_option("FILE", "Save the fit's state here, and resume from it if it exists.")
    ] = None,
    memory_gb: Annotated[
        float | None,
        declare_option("GB", "Stream subjects beyond this from disk. [default: half of the memory]"),
    ] = None,
    force: ForceOption = False,
) -> None:
    """Find the sources behind brain images.

    Writes sources.csv, sources.nii.gz, weights.csv, model.topobayes and report.html, with held-out decoding
    and any contrasts. Give --mask, --labels, --events and --confounds once for all, or once for each subject
    or file. A quoted pattern, such as 'sub-*/*_events.tsv', expands to its files in numeric order.
    """
    from ..workflows.tlsa import TlsaOptions, run_tlsa

    columns = confound_columns and [name.strip() for name in confound_columns.split(",")]
    options = TlsaOptions(
        images=images,
        kind=kind and kind.value,
        subject_per_file=subjects,
        file_arguments={"mask": mask, "labels": labels, "events": events, "confounds": confounds},
        scan_arguments={
            "ignore": ignore,
            "tr": tr,
            "lag": lag,
            "high_pass": high_pass,
            "confound_columns": columns,
            "event_units": event_units,
            "start_time": start_time,
            "dummy_scans": dummy_scans,
            "resample_mask": resample_mask or None,
            "orientation": orientation,
        },
        bids_arguments={"task": task, "space": space, "entities": entities, "raw_directory": raw_directory},
        n_sources=sources,
        contrasts=contrast or [],
        covariates=covariates,
        against=against,
        decoding=decoding,
        scheduler=scheduler,
        checkpoint=checkpoint,
        memory_gb=memory_gb,
    )
    with use_option_names(n_sources="--sources", Maps="--kind maps", Scans="--kind scans"):
        run_tlsa(options, context.obj, out, force)
