"""Execution of per-subject steps, locally or on a Dask cluster."""
