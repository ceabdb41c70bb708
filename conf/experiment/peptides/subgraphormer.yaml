# @package _global_
# Subgraphormer on Peptides-func, with 30% of the subgraphs and without the bonds' features.
defaults:
  - /experiment/common/peptides
  - override /aggregation: subgraphormer

policy:
  sample: 0.3
  votes: 3
gnn:
  layers: 5
  width: 96
  edge_features: false
train:
  epochs: 200
  batch_size: 128
  lr: 0.003
schedule:
  warmup: 10
