import pytest

import topobayes as tb


@pytest.fixture(scope="session")
def recording():
    return tb.simulate_recording(n_units=40, duration=300)


@pytest.fixture(scope="session")
def random_walk_decoder(recording):
    """A self-tuned decoder with dynamics, fitted on the first 240 s."""
    return tb.SpikeDecoder(5, 0.05, dynamics="random_walk").fit(*recording, epochs=[0, 240])
