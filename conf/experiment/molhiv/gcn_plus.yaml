# @package _global_
# GCN+ on molhiv.
defaults:
  - /experiment/molhiv/gin_plus
  - override /gnn: gcn_sum

gnn:
  layers: 4
  dropout: 0.1
  residual: false
  after_residual: [norm]
  feed_forward: ["linear:2x", relu, linear]
