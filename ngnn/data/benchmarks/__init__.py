"""Downloading and reading the published data sets."""
