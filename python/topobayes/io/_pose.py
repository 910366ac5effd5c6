"""The output of pose estimators."""

from typing import Any

import numpy as np

from .._formats.tables import wrap_parse_errors
from .._utils.optional import require_extra
from .._utils.types import Floats, PathLike
from ._messages import logger

DEFAULT_MIN_CONFIDENCE = {"likelihood": 0.6, "confidence": 0.6, "conf": 0.6, "score": 0.2}
"""By the column's name: DeepLabCut's default `pcutoff`, and SLEAP's default peak threshold."""


def mask_low_confidence(values: Floats, confidence: Floats, threshold: float) -> None:
    """Set `values` to NaN where `confidence` is below `threshold`. NaN, as for manual labels, is kept."""
    is_low = confidence < threshold
    values[is_low] = np.nan
    if count := np.count_nonzero(is_low):
        logger.warning(
            "Left out %d of %d positions with a confidence below %g.", count, len(values), threshold
        )


def read_sleap_analysis(path: PathLike) -> Any:
    """Return a SLEAP analysis file as a DataFrame with the columns of SLEAP's CSV export."""
    with require_extra("io"):
        import h5py
        import pandas as pd

    with wrap_parse_errors(path, "a SLEAP analysis file"), h5py.File(path, "r") as file:
        if "tracks" not in file:  # DeepLabCut's .h5 stores its column names as a pickle
            raise ValueError("it has no 'tracks'. For DeepLabCut, use the file written with save_as_csv=True")
        points = file["tracks"][()]  # (tracks, 2, nodes, frames)
        track_count, _, _, frame_count = points.shape
        track_names = [name.decode() for name in file["track_names"]] or ["track_0"]
        columns = {
            "track": np.repeat(track_names, frame_count),
            "frame_idx": np.tile(np.arange(frame_count), track_count),
        }
        for index, node in enumerate(name.decode() for name in file["node_names"]):
            columns[f"{node}.x"], columns[f"{node}.y"] = (
                points[:, 0, index].ravel(),
                points[:, 1, index].ravel(),
            )
            if "point_scores" in file:
                columns[f"{node}.score"] = file["point_scores"][:, index].ravel()
        table = pd.DataFrame(columns)[np.isfinite(points).any(axis=(1, 2)).ravel()].reset_index(drop=True)
    table.attrs.update(path=str(path), has_header=True)
    return table
