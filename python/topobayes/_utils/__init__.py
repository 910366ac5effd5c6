"""Validation, threads, memory limits, archives and progress bars, shared by all packages."""
