# @package _global_
# GatedGCN+ on Peptides-func.
defaults:
  - /experiment/peptides/gin_plus
  - override /gnn: gated_gcn

gnn:
  layers: 5
  width: 135
  dropout: 0.05
  residual: false
