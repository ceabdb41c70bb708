"""Composes a config from files and overrides, and builds the model that it describes."""
