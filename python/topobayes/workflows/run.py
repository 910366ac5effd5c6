"""One run of a command that writes a report."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..report import Report, RunLog
from .log import capture_log
from .output import REPORT_FILE, OutputDirectory, open_output_directory


@dataclass(frozen=True)
class CommandRun:
    """The output directory and log of a run. `input_name` is the subtitle of its report."""

    output: OutputDirectory
    log: RunLog
    command_line: str
    input_name: str

    def create_report(self, title: str) -> Report:
        """Return an empty report."""
        return Report(title, self.input_name, "", self.log, self.command_line)

    def write_report(self, report: Report) -> None:
        """Write the page, and add its headline and warnings to the summary."""
        self.output.write_text(REPORT_FILE, report.render_html())
        self.output.summary |= {"headline": report.headline, "warnings": self.log.warnings}


@contextmanager
def start_run(
    command_line: str, directory: Path, force: bool, inputs: Iterable[Path | None], input_name: str
) -> Iterator[CommandRun]:
    """Capture the log and open the output directory. On success, print the report's headline and path."""
    with capture_log() as log, open_output_directory(directory, force, inputs, command_line) as output:
        yield CommandRun(output, log, command_line, input_name)
    print(f"{output.summary['headline']}\nReport: {directory / REPORT_FILE}")
