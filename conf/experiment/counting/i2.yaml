# @package _global_
# I²-GNN's counting model. Its authors count at each node; here the nodes are summed.
defaults:
  - /experiment/common/counting
  - /experiment/common/i2_gru

gnn:
  layers: 4
  width: 64
  after: []
