# @package _global_
# DS-GNN's recipe with node marking inside node marking. It has no published figure.
defaults:
  - /experiment/common/brec
  - override /policy: node_marked
  - override /aggregation: ds

policy:
  order: 2
gnn:
  layers: 10
train:
  epochs: 30
optimizer:
  weight_decay: 1.0e-5
brec:
  loss_limit: 0.0
