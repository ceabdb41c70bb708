"""Defines what a run is on disk: its identity, folder, checkpoints and records."""
