"""Turns records and published scores into tables and pages. Nothing here imports torch."""
