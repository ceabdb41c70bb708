# @package _global_
# Counting at each node as the authors of I²-GNN do, one of dataset.targets at a time.
defaults:
  - override /dataset: node_counting
  - override /gnn: ggnn
  - override /schedule: plateau

policy:
  # The smallest radius whose ego networks contain the pattern.
  hops: "${case:${oc.select:dataset.targets.0,none},{3-cycle: 1, 4-clique: 1, 6-cycle: 3, 4-path: 4},2}"
gnn:
  layers: 4
  width: 64
  after: []
encoder:
  degrees: false
train:
  epochs: 2000
  batch_size: 256
  standardize: false
schedule:
  factor: 0.9
  patience: 10
  floor: 1.0e-5
