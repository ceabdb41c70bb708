# @package _global_
# GatedGCN+ on ZINC.
defaults:
  - /experiment/zinc500k/gin_plus
  - override /gnn: gated_gcn

gnn:
  layers: 9
  width: 70
  dropout: 0.05
