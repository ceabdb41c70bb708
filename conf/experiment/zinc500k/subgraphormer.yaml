# @package _global_
# Subgraphormer on ZINC. With aggregation.eigenvectors=8, it has its positional encoding.
defaults:
  - /experiment/common/zinc
  - override /gnn: attention
  - override /aggregation: subgraphormer

gnn:
  width: 96
aggregation:
  subgraph_pool: sum
train:
  lr: 5.0e-4
  select: valid_score
schedule:
  floor: 0
  stop_under_floor: false
