# @package _global_
# GNN-AK+, as BREC's authors run it.
defaults:
  - /experiment/common/brec
  - override /gnn: gine
  - override /aggregation: gnn_ak_plus

gnn:
  layers: 4
  mlp: ["linear:nobias", norm, relu, "linear:nobias"]
aggregation:
  inner_layers: 2
train:
  epochs: 10
optimizer:
  weight_decay: 1.0e-5
brec:
  loss_limit: 0.1
