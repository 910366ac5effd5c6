"""The workflow of ``topobayes tlsa``."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._utils.optional import require_extra
from .._utils.warnings import emit_warning
from ..exceptions import Argument, DataWarning, InputError
from ..report import format_count
from ..report.tlsa import fill_report, get_source_columns
from ..tlsa import TLSA, Contrast, CrossDecoded, cross_decode
from ..tlsa.data import Subject
from ..tlsa.data.contrast_vector import parse_contrast
from ..tlsa.stats.contrasts import check_contrast
from .log import format_message, print_status
from .networks import write_network
from .output import OutputDirectory
from .run import CommandRun, start_run
from .study import expand_patterns, find_image_files, read_bids_study, read_study

MODEL_FILE = "model.topobayes"


@dataclass(frozen=True, kw_only=True)
class TlsaOptions:
    """The parsed options of the command."""

    images: list[str]
    kind: str | None
    subject_per_file: bool
    file_arguments: dict[str, list[str] | None]  # the arguments of `Scans` that are file patterns
    scan_arguments: dict[str, Any]  # its other arguments
    bids_arguments: dict[str, Any]  # the arguments that only `read_bids` takes
    n_sources: int
    contrasts: list[str]
    covariates: Path | None
    against: str | None
    decoding: bool | None
    scheduler: str | None
    checkpoint: Path | None
    memory_gb: float | None


def run_tlsa(options: TlsaOptions, command_line: str, directory: Path, force: bool) -> None:
    """Read, fit, test and decode a study, and write the results to `directory`."""
    files = find_image_files(options.images)
    inputs = {name: expand_patterns(values) for name, values in options.file_arguments.items() if values}
    arguments = {name: value for name, value in options.scan_arguments.items() if value is not None}
    selection = {name: value for name, value in options.bids_arguments.items() if value is not None}
    is_bids = len(files) == 1 and Path(files[0]).is_dir()
    if selection and not is_bids:
        raise InputError(Argument(next(iter(selection))), " needs one BIDS directory in place of the images")
    if is_bids and (options.kind == "maps" or options.subject_per_file):
        raise InputError("a BIDS directory is read as time series by subject; omit --kind and --subjects")
    paths = [Path(file) for values in (files, *inputs.values()) for file in values]
    input_name = paths[0].absolute().name + (f" and {len(files) - 1} more" if len(files) > 1 else "")
    with (
        start_run(
            command_line, directory, force, [*paths, options.covariates, options.checkpoint], input_name
        ) as run,
        _connect_to_scheduler(options.scheduler) as client,
    ):
        if is_bids:
            study = read_bids_study(files[0], selection, inputs, arguments)
        else:
            study = read_study(files, options.kind, options.subject_per_file, inputs, arguments)
        tests = _plan_tests(study, options.contrasts, options.covariates, options.against)
        print_status(f"Fitting {format_count(options.n_sources, 'source')}")
        model = TLSA(options.n_sources)
        model.fit(study, client=client, checkpoint=options.checkpoint, memory_gb=options.memory_gb)
        _write_fit(run.output, model, study)
        contrasts = _run_tests(model, tests, options)
        _write_contrasts(run.output, contrasts)
        decoded = _decode_held_out(run, model, study, options)
        single_source = cross_decode(TLSA(1), study) if decoded and model.n_sources > 1 else None
        network = write_network(run, model, study, client is not None)
        print_status("Writing the report")
        report = run.create_report("Topographic latent sources")
        fill_report(report, model, study, contrasts, decoded, single_source, network)
        run.output.summary |= {"n_subjects": len(study), "converged": model.converged_}
        run.write_report(report)


def _connect_to_scheduler(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    with require_extra("dask"):
        from distributed import Client
    try:
        if not address.strip():  # as from an unset variable, for which Dask would start a local cluster
            raise InputError("it is empty")
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        hint = "Expected the address that `dask scheduler` prints, such as tcp://node1:8786"
        raise InputError("cannot connect to ", Argument("scheduler", address), f": {error}. {hint}") from None


def _plan_tests(
    study: list[Subject], texts: list[str], covariates: Path | None, against: str | None
) -> dict[str, str | None]:
    """Return the contrast of each test by its name, validated before the fit."""
    tests = {}
    for text in texts or (["mean"] if covariates or against else []):
        contrast = None if text == "mean" and "mean" not in (study[0].columns or ()) else text
        check_contrast(study, contrast, covariates, against)
        for subject in study[1:]:
            parse_contrast(contrast, subject.layout)
        tests[f"{text} against {against or covariates.name}" if covariates else text] = contrast
    return tests


def _run_tests(model: TLSA, tests: dict[str, str | None], options: TlsaOptions) -> dict[str, Contrast]:
    """Return the tests that the fit supports. Any other gives a warning, so that the fit is not lost."""
    contrasts = {}
    for name, contrast in tests.items():
        print_status(f"Testing {name}")
        try:
            contrasts[name] = model.contrast(contrast, covariates=options.covariates, against=options.against)
        except InputError as error:
            emit_warning(DataWarning(f"the fit is saved without the test of {name}: {format_message(error)}"))
    return contrasts


def _decode_held_out(
    run: CommandRun, model: TLSA, study: list[Subject], options: TlsaOptions
) -> CrossDecoded | None:
    """Decode and write the held-out images, or log the reason for skipping them."""
    if options.decoding is False or not study[0].columns:
        return None
    if options.decoding is None and options.scheduler:
        run.log.exclusions.append(
            "Held-out decoding: it reads every image locally. Request it with --decoding."
        )
        return None
    print_status("Decoding held-out images")
    try:
        decoded = cross_decode(model, study)
    except ValueError as error:  # the fit is valid without runs to hold out or classes to decode
        run.log.exclusions.append(f"Held-out decoding: {str(error).partition('. ')[0]}.")
        return None
    classes = np.array(decoded.classes)
    table = {"subject": decoded.subject + 1, "image": decoded.image + 1, "fold": decoded.fold + 1}
    table |= {"true": classes[decoded.true], "decoded": classes[decoded.decoded]}
    table |= {f"p_{name}": column for name, column in zip(classes, np.exp(decoded.log_posterior).T)}
    run.output.write_table("decoded.csv", table)
    run.output.summary |= {
        "accuracy": decoded.accuracy,
        "chance": decoded.chance,
        "accuracy_p": decoded.p_value,
    }
    return decoded


def _write_fit(output: OutputDirectory, model: TLSA, study: list[Subject]) -> None:
    layout, numbers = model.subjects_[0].layout, np.arange(model.n_sources) + 1
    output.write_file(MODEL_FILE, model.save)
    output.write_table("sources.csv", {"source": numbers, **get_source_columns(model.group_, layout)})
    if layout.grid:
        output.write_file("sources.nii.gz", layout.to_image(model.group_.basis(layout.coords)).to_filename)
    sources, weights = [], []
    for k, (fit, subject) in enumerate(zip(model.subjects_, study), 1):
        sources.append(
            {"subject": np.full_like(numbers, k), "source": numbers, **get_source_columns(fit, layout)}
        )
        rows = {"condition": subject.columns} if subject.columns else {"image": subject.rows + 1}
        columns = {f"source_{number}": column for number, column in zip(numbers, fit.weights.T)}
        weights.append({"subject": np.full(len(fit.weights), k), **rows, **columns})
    if len(study) > 1:
        output.write_table("subject_sources.csv", _stack_tables(sources))
    output.write_table("weights.csv", _stack_tables(weights))


def _write_contrasts(output: OutputDirectory, contrasts: dict[str, Contrast]) -> None:
    tables = []
    for number, (name, test) in enumerate(contrasts.items(), 1):
        table: dict[str, Any] = {"contrast": [name] * len(test.t), "source": np.arange(len(test.t)) + 1}
        table |= {"effect": test.effect, "t": test.t, "p_corrected": test.p_value}
        tables.append(table | {"significant": test.significant.astype(int)})
        if test.layout.grid:
            output.write_file(f"contrast-{number}.nii.gz", test.image().to_filename)
    if tables:
        output.write_table("contrasts.csv", _stack_tables(tables))


def _stack_tables(tables: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
