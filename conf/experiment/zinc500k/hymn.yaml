# @package _global_
# HyMN on ZINC.
defaults:
  - /experiment/common/hymn
  - override /dataset: zinc

policy:
  copies: 1
gnn:
  layers: 10
  width: 148
encoder:
  encodings: [{kind: cse, size: 20, width: 28}]
aggregation:
  subgraph_pool: sum
  head: [linear, gelu, linear, gelu]
train:
  epochs: 1000
