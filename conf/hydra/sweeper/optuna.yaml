# A search by Optuna. The keys have the same names as in Hydra's Optuna plug-in; see docs/sweeps.md.
defaults:
  - sampler: tpe
  - _self_

_target_: ngnn.tuning
space: null
params: null
n_trials: 20
pruner:
  _target_: optuna.pruners.MedianPruner
  n_startup_trials: 5
  n_warmup_steps: 3
study_name: null
storage: null
direction: null
n_jobs: 1
max_failure_rate: 1.0
