"""Decoders of text tables and images. They are below the estimators, which accept file names."""
