# @package _global_
# GNN-AK+ on molhiv.
defaults:
  - /experiment/common/ogb
  - override /aggregation: gnn_ak_plus
  - override /schedule: step

gnn:
  layers: 2
  width: 128
  dropout: 0.3
  mlp: ["linear:nobias", norm, relu, "linear:nobias"]
aggregation:
  parts: [centroid, context]
  join: add
  subgraph_pool: mean
  graph_pool: mean
  head: ["dropout:${gnn.dropout}", "linear:nobias", norm, relu]
train:
  epochs: 60
  batch_size: 128
