# @package _global_
# GNN-SSWL+ counts substructures.
defaults:
  - /experiment/common/counting
  - override /gnn: gine
  - override /aggregation: sswl_plus
  - override /schedule: cosine

train:
  epochs: 600
  batch_size: 512
  lr: 0.002
  select: last
