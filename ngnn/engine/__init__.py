"""Running a model on batches: its step, the recorded step and evaluation."""
