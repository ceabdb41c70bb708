# @package _global_
# N²-GNN on ZINC, with dense pairs and the root term.
defaults:
  - /experiment/common/zinc
  - override /aggregation: n2

gnn:
  width: 96
train:
  epochs: 500
  select: valid_score
schedule:
  floor: 1e-6
  stop_under_floor: false
