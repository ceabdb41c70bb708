# @package _global_
# GNN-SSWL+, as BREC's authors run it.
defaults:
  - /experiment/common/brec
  - override /gnn: gine
  - override /aggregation: sswl_plus

gnn:
  layers: 8
  width: 64
aggregation:
  max_distance: 8
train:
  batch_size: 8
  lr: 1.0e-5
optimizer:
  weight_decay: 1.0e-5
brec:
  loss_limit: 0.1
