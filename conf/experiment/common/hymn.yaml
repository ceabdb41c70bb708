# @package _global_
# HyMN's layers.
defaults:
  - /experiment/common/walks
  - override /policy: central
  - override /gnn: gine
  - override /aggregation: hymn

gnn:
  label: "${case:${gnn.name},{gine: GIN, gcn_sum: GCN},null}"
  after: [relu]
  after_residual: [norm]
