"""Runs in BrainIAK's own interpreter."""

import time

from brainiak.factoranalysis.tfa import TFA


def fit(images, coords, n_sources):
    """Its default subsamples, of 5,000 voxels and 500 images, may not exceed the data."""
    by_voxel, start = images.T.copy(), time.perf_counter()
    model = TFA(K=int(n_sources), max_num_voxel=min(5000, len(coords)), max_num_tr=min(500, len(images)))
    model.fit(by_voxel, coords)
    return {
        "seconds": time.perf_counter() - start,
        "centers": model.get_centers(model.local_posterior_).tolist(),
    }
