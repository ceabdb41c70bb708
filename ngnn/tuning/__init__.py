"""Searches hyperparameters with Optuna, for `hydra/sweeper=optuna`.

Hydra's own plug-in is not used, because it needs Optuna 2 and cannot stop a trial early.
"""
