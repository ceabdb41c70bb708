"""`hydra/sweeper=optuna`. Hydra's own plug-in needs Optuna 2, and cannot stop a trial early."""
