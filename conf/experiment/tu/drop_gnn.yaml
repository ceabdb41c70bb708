# @package _global_
# DropGNN on a TU set.
defaults:
  - /experiment/common/esan
  - override /aggregation: drop_gnn

split:
  kind: random
train:
  lr: 0.01
  batches_per_epoch: 50
