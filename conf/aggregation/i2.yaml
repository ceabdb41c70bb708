# @package _global_
# I²-GNN: a subgraph for each root and neighbour, pooled by root.
defaults:
  - override /policy: ego_pair

aggregation:
  name: i2
  _target_: ngnn.nn.I2
