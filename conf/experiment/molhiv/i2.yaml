# @package _global_
# I²-GNN on molhiv (Huang et al. 2023).
defaults:
  - /experiment/common/ogb
  - override /policy: ego_pair
  - override /aggregation: i2
  - override /schedule: step

policy:
  hops: 4
  distances: [spd, resistance]
gnn:
  layers: 6
  dropout: 0.35
  residual: true
aggregation:
  exchange: false
  labels_in: input
  label_rows: 1000
  subgraph_steps: [linear, relu, linear]
  root_steps: [linear, relu, linear]
  head: []
train:
  epochs: 50
  batch_size: 56
schedule:
  every: 20
