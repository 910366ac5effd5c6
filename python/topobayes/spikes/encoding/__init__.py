"""Estimation of rate maps from spikes and tracking."""
