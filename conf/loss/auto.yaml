# Cross-entropy for classes, and train.regression_loss for real values.
name: auto
