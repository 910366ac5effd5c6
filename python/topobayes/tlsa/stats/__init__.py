"""Hypothesis tests on source weights."""
