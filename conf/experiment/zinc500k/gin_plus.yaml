# @package _global_
# GIN+ on ZINC.
defaults:
  - /experiment/common/plus
  - override /dataset: zinc

gnn:
  layers: 12
  width: 80
  after_residual: [norm]
  feed_forward: ["linear:2x", relu, linear]
encoder:
  encodings:
    - {kind: rwse, size: 20, width: 28}
    - {kind: edge_rwse, size: 20}
aggregation:
  graph_pool: sum
train:
  epochs: 2000
