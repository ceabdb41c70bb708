# @package _global_
# GNN-AK+ counts substructures.
defaults:
  - /experiment/common/counting
  - override /aggregation: gnn_ak_plus

gnn:
  width: 128
  mlp: ["linear:nobias", norm, relu, "linear:nobias"]
schedule:
  every: 40
