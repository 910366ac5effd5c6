import numpy as np
import pytest

from topobayes.tlsa import simulate_study


@pytest.fixture(scope="session")
def study():
    return simulate_study(5, 3, (17, 16, 13), 40, 4, noise=0.5)


@pytest.fixture(scope="session")
def gaussian():
    """The spatial basis in plain NumPy, as a user would write it."""

    def evaluate_gaussian(parameters, coords):
        offsets = (coords - parameters[:-1]).T / np.exp(parameters[-1])
        distances = (offsets**2).sum(axis=0)
        image = np.exp(-distances / 2)
        return image, image * np.vstack([offsets / np.exp(parameters[-1]), distances])

    return evaluate_gaussian
