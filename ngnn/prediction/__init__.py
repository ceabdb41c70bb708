"""Finished runs, applied to new graphs."""
