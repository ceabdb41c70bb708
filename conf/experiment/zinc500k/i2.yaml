# @package _global_
# I²-GNN on ZINC (Huang et al. 2023), scored at the best validation epoch.
defaults:
  - /experiment/common/zinc
  - override /policy: ego_pair
  - override /aggregation: i2

policy:
  distances: [spd, resistance]
gnn:
  width: 64
  mlp: ["linear:double", norm, relu, linear]
  after: [norm, elu]
  last_activation: false
  residual: true
aggregation:
  numbered_categories: true
encoder:
  width: 8
train:
  epochs: 1000
  batch_size: 256
  select: valid_score
  standardize: true
schedule:
  factor: 0.95
  patience: 10
  stop_under_floor: false
