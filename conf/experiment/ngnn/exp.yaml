# @package _global_
# Nested GIN on EXP (Zhang & Li 2021, Table 2). With policy=none, its plain baselines.
defaults:
  - override /dataset: exp

gnn:
  layers: "${case:${gnn.name},{ppgn: 1, k1: 3, k12: 3, k13: 3, k123: 3},8}"
  width: 64
  mlp: [linear, relu, linear]
  train_eps: false
  after: "${case:${gnn.name},{k1: [elu], k12: [elu], k13: [elu], k123: [elu]},[relu]}"
aggregation:
  subgraph_pool: sum
  graph_pool: sum
  head: ["linear:64", relu, "dropout:0.5"]
train:
  epochs: 500
  batch_size: 20
  lr: 1e-4
  select: last
  binary_logits: 2
  norm_statistics: running # as in the authors' code; this reproduces their figure
