# @package _global_
# SUN on molhiv: two residual layers with linear terms and no row sums, trained by ASAM.
defaults:
  - /experiment/common/ogb
  - override /policy: ego_plus
  - override /aggregation: sun
  - override /optimizer: asam

gnn:
  layers: 2
  width: 64
  dropout: 0.3
  residual: true
aggregation:
  maps: [linear]
  row_terms: false
  head: ["linear:2x", relu, "dropout:${gnn.dropout}"]
train:
  epochs: 200
  lr: 0.01
  skip_single_graph_batch: true
