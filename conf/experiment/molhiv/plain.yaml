# @package _global_
# OGB's baselines on molhiv, or with dataset=moltox21: GIN, and with gnn=gcn, GCN.
defaults:
  - /experiment/common/ogb
  - override /policy: none

aggregation:
  head: []
