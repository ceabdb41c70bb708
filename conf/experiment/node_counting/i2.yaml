# @package _global_
# I²-GNN counts at each node. It can count cycles of up to six nodes.
defaults:
  - /experiment/common/node_counting
  - /experiment/common/i2_gru
