# @package _global_
# GIN+; with gnn=gcn_sum, GCN+; with gnn=gated_gcn, GatedGCN+.
defaults:
  - /experiment/common/walks
  - override /policy: none
  - override /gnn: gine

gnn:
  label: "${case:${gnn.name},{gine: GIN+, gcn_sum: GCN+, gated_gcn: GatedGCN+},null}"
  mlp: [linear, relu, linear]
  train_eps: false
  edge_features: true
  after: "${case:${gnn.name},{gine: [relu]},[norm, relu]}"
aggregation:
  head: ["linear:half", relu, "linear:half", relu]
