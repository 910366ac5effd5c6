"""Scores on held-out runs or subjects."""
