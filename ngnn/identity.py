"""Where a user's own task writes."""

from ngnn.runs.identity import run_folder, settings, unused

__all__ = ["run_folder", "settings", "unused"]
