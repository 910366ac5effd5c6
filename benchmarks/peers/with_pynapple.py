"""Runs in pynapple's own interpreter."""

import numpy as np
import pynapple
import xarray

from harness import best_seconds


def decode(rates, counts, window):
    axes = {f"x{a}": np.arange(n, dtype=float) for a, n in enumerate(rates.shape[1:])}
    curves = xarray.DataArray(rates, coords={"unit": np.arange(len(rates)), **axes})
    epoch = pynapple.IntervalSet(0, len(counts) * window)
    frame = pynapple.TsdFrame((np.arange(len(counts)) + 0.5) * window, counts, time_support=epoch)
    return {"seconds": best_seconds(lambda: pynapple.decode_bayes(curves, frame, epoch, float(window)), 2)}
