# @package _global_
# Nested k-GNNs on one target of QM9 (Zhang & Li 2021, Tables 3 and 6). With policy=none, plain ones.
defaults:
  - override /dataset: qm9
  - override /gnn: k1
  - override /schedule: plateau

policy:
  distances: [spd, resistance]
gnn:
  # Of the authors' models, only Nested 1-GNN has five layers.
  layers: "${case:${policy.name},{none: 3},${case:${gnn.name},{k1: 5},3}}"
encoder:
  width: "${case:${policy.name},{none: null},8}"
aggregation:
  head: "${case:${gnn.name},{k1: ['linear:32', elu, 'linear:16', elu]},['linear:64', elu, 'linear:32', elu]}"
train:
  epochs: 200
  batch_size: 64
  regression_loss: mse
  ties: latest
schedule:
  factor: 0.7
  patience: 5
  floor: 1e-5
