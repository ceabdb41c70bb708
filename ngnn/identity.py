"""The public name of `run_folder`, which tells a user's own task where to write."""

from ngnn.runs.identity import run_folder

__all__ = ["run_folder"]
