"""Typed, validated settings. Nothing here imports torch or reads data."""
