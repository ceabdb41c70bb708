"""Metrics, the choice of an epoch, baselines and held-out predictions."""
