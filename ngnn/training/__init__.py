"""Training, selection, checkpoints, ensembles and tracking."""
