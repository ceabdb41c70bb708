# @package _global_
# HyMN with GCN on Peptides-func.
defaults:
  - /experiment/peptides/hymn
  - override /gnn: gcn_sum

policy:
  copies: 2
gnn:
  layers: 6
  width: 235
  after: [gelu]
aggregation:
  graph_pool: sum
