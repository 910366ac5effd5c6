import pytest
from matplotlib.figure import Figure


@pytest.fixture
def ax():
    """Axes that must still render when the test is done."""
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()
