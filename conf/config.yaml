# Later entries win. `schema` holds every key with its default, from the classes in ngnn/settings.
defaults:
  - schema
  - _self_
  - optimizer: adam
  - schedule: constant
  - dataset: mutag
  - policy: ego
  - gnn: auto
  - aggregation: nested
  - task: train
  - table: null
  - experiment: null
  - override hydra/help: ngnn
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

hydra:
  job:
    name: ngnn
  # A run names its own folder after its settings, so Hydra makes none for it.
  run:
    dir: .
  output_subdir: null
  sweep:
    dir: runs/sweeps/${now:%Y-%m-%d_%H-%M-%S_%f}
