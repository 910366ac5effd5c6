"""Posteriors over the covariates of new images."""
