"""Initialization and coordinate updates."""
