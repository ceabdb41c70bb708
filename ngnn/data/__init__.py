"""Graphs in: readers, downloads and splits."""
