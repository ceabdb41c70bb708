# @package _global_
# DS-GNN's recipe with edge deletion, which 3-WL does not bound. It has no published figure.
defaults:
  - /experiment/common/brec
  - override /policy: edge_deleted
  - override /aggregation: ds

gnn:
  layers: 10
train:
  epochs: 30
optimizer:
  weight_decay: 1.0e-5
brec:
  loss_limit: 0.0
