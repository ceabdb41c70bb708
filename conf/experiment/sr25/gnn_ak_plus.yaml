# @package _global_
# GNN-AK+ on SR25. It is at chance unless gnn=ppgn runs in its subgraphs.
defaults:
  - override /dataset: sr25
  - override /aggregation: gnn_ak_plus
  - override /schedule: step

policy:
  hops: 1
gnn:
  layers: 2
  width: 128
  mlp: ["linear:nobias", norm, relu, "linear:nobias"]
  blocks: 2
aggregation:
  inner_layers: "${case:${gnn.name},{ppgn: 1},2}"
train:
  epochs: 305
  lr: 0.002
