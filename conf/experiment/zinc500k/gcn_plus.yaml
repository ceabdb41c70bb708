# @package _global_
# GCN+ on ZINC.
defaults:
  - /experiment/zinc500k/gin_plus
  - override /gnn: gcn_sum

gnn:
  width: 64
encoder:
  encodings:
    - {kind: rwse, size: 32, width: 28}
    - {kind: edge_rwse, size: 32}
