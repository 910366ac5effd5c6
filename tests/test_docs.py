"""The README and the guides run as they are written, and their links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import topobayes as tb

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def code_of(name):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", PAGES[name].read_text("utf-8"), re.M | re.S))


@pytest.mark.parametrize("name", [name for name in PAGES if code_of(name)])
def test_code_runs(name, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    result = subprocess.run(
        [sys.executable, "-c", code_of(name)], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[name].read_text("utf-8")):
        target = PAGES[name].parent / (path or name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_api_page_has_every_public_name():
    listed = re.findall(r"`(\w+)`", PAGES["api.md"].read_text("utf-8"))
    assert {*tb.__all__, *tb.tlsa.__all__} - set(listed) == {"__version__"}
