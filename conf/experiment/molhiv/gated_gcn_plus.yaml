# @package _global_
# GatedGCN+ on molhiv.
defaults:
  - /experiment/molhiv/gin_plus
  - override /gnn: gated_gcn
