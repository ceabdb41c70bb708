"""Runs a model on batches: preparation, eager and recorded epochs, and evaluation."""
