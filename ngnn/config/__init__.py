"""Composing a config from files and overrides, and building the model that it describes."""
