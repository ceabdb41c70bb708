"""Where a user's own task writes."""

from ngnn.runs.identity import run_folder

__all__ = ["run_folder"]
