"""The report: one HTML file with embedded figures."""

import base64
import io
import platform
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._runtime import runtime_info
from .._utils.optional import require_extra

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIGURE_WIDTH_INCHES = 10.0
_LIBRARIES = (
    "numpy",
    "scipy",
    "pandas",
    "pyarrow",
    "pynwb",
    "h5py",
    "nibabel",
    "nilearn",
    "matplotlib",
)
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10.5,
    "axes.edgecolor": "#8a939e",
    "xtick.color": "#56606b",
    "ytick.color": "#56606b",
    "font.size": 9.5,
    "legend.frameon": False,
}


@dataclass
class RunLog:
    """Sentences for the report: what was read, what was excluded, and the warnings."""

    inputs: list[str] = field(default_factory=list)
    exclusions: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass
class Section:
    """A heading and a caption, above a figure or a table."""

    heading: str
    caption: str
    png_base64: str = ""
    columns: Mapping[str, Sequence[Any]] = field(default_factory=dict)


@dataclass
class Report:
    """The content of a report. All text is escaped when it is rendered."""

    title: str
    subtitle: str
    headline: str
    log: RunLog
    command_line: str
    key_figures: list[tuple[str, str]] = field(default_factory=list)
    """(value, description) pairs."""
    settings: dict[str, str] = field(default_factory=dict)
    sections: list[Section] = field(default_factory=list)

    @contextmanager
    def add_figure(self, heading: str, caption: str, height: float) -> Iterator["Figure"]:
        """Add a section with the figure that the block draws. `height` is in inches."""
        with require_extra("cli"):
            import matplotlib.style
            from matplotlib.figure import Figure

        with matplotlib.style.context(["default", _STYLE]):
            figure = Figure((_FIGURE_WIDTH_INCHES, height), layout="constrained")
            yield figure
            figure.savefig(png := io.BytesIO(), format="png", dpi=160)
        self.sections.append(Section(heading, caption, base64.b64encode(png.getvalue()).decode()))

    def add_table(self, heading: str, caption: str, columns: Mapping[str, Sequence[Any]]) -> None:
        """Add a section with a table."""
        self.sections.append(Section(heading, caption, columns=columns))

    def render_html(self) -> str:
        """Return the page."""
        with require_extra("cli"):
            import jinja2

        info = runtime_info()
        versions = {"topobayes": f"{info.version} ({info.level})", "Python": platform.python_version()}
        versions |= {
            name: getattr(sys.modules[name], "__version__", "") for name in _LIBRARIES if name in sys.modules
        }
        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
        template = environment.from_string(resources.files(__name__).joinpath("page.html").read_text("utf-8"))
        return template.render(report=self, versions=versions, date=datetime.now(), cwd=Path.cwd(), zip=zip)


def format_quantity(value: float, unit: str = "") -> str:
    """Format `value` with three significant digits and no exponent."""
    return f"{float(f'{value:.3g}'):,.12g} {unit}".strip()


def format_duration(seconds: float) -> str:
    """Format `seconds` in ms, s or min."""
    if seconds < 1:
        return format_quantity(1000 * seconds, "ms")
    return format_quantity(seconds, "s") if seconds < 120 else format_quantity(seconds / 60, "min")


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, as in "1 unit" or "1,200 units"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
