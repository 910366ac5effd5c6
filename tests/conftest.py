import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from topobayes import _core

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=_core.levels())
def level(request):
    """Runs a test on each instruction set that this CPU has."""
    before = _core.level()
    _core.set_level(request.param)
    yield request.param
    _core.set_level(before)


@pytest.fixture(scope="session")
def data():
    """The folder of public recordings."""
    folder = Path(os.environ.get("TOPOBAYES_DATA", ""))
    if not (folder / "spikes").is_dir():
        pytest.skip("TOPOBAYES_DATA does not name the folder of public recordings")
    return folder
