"""The loop over folds and epochs. `trainer.py` has the training step."""
