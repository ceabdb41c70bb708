# Later entries override earlier ones. `schema` holds every key's default, from ngnn/settings.
defaults:
  - schema
  - _self_
  # A file can override only the groups above its own. A data set's may name a preset and a policy.
  - preset: none
  - loss: auto
  - optimizer: adam
  - schedule: null
  - policy: ego
  - dataset: mutag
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
  # ngnn names each run's folder after its settings, so Hydra must not create one.
  run:
    dir: .
  output_subdir: null
  sweep:
    dir: runs/sweeps/${now:%Y-%m-%d_%H-%M-%S_%f}
