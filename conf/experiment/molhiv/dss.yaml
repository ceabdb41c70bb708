# @package _global_
# DSS-GNN on molhiv, or with dataset=moltox21.
defaults:
  - /experiment/common/ogb
  - override /policy: ego_plus
  - override /aggregation: dss

policy:
  hops: 2
train:
  lr: 1e-4
  skip_single_graph_batch: true
