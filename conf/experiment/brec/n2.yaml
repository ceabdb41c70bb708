# @package _global_
# N²-GNN, as its authors run it.
defaults:
  - /experiment/common/brec
  - override /aggregation: n2

gnn:
  layers: 4
  width: 64
aggregation:
  hops: 8
  inner_width: 32
  pairs: sparse
  root_term: false
  graph_pool: sum
train:
  batch_size: 4
  lr: 1.0e-4
optimizer:
  weight_decay: 0
brec:
  loss_limit: 0.2
