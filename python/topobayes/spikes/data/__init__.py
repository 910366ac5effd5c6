"""Spike trains, tracking and time intervals."""
