"""Writing NWB files for tests."""

from datetime import datetime, timezone

import pynwb
from pynwb.behavior import CompassDirection, EyeTracking, Position, SpatialSeries


def write_nwb(path, units=(), position=(), heading=(), gaze=(), epochs=(), trials=(), invalid=(), edit=None):
    """Each argument is a list of keyword arguments, one for each row or series. `edit` gets the file."""
    file = pynwb.NWBFile("a test", "test", datetime(2020, 1, 1, tzinfo=timezone.utc))
    for name, value in units[0].items() if units else ():
        if name not in ("id", "spike_times", "obs_intervals"):
            file.add_unit_column(name, name, index=isinstance(value, list))
    for add, rows in [(file.add_unit, units), (file.add_epoch, epochs), (file.add_trial, trials)]:
        for row in rows:
            add(**row)
    for start, stop in invalid:
        file.add_invalid_time_interval(start, stop)
    behavior = file.create_processing_module("behavior", "tracking")
    for container, options in [(Position, position), (CompassDirection, heading), (EyeTracking, gaze)]:
        if options:
            behavior.add(container([SpatialSeries(reference_frame="corner", **one) for one in options]))
    if edit:
        edit(file)
    with pynwb.NWBHDF5IO(path, "w") as io:
        io.write(file)
    return path
