# @package _global_
# I²-GNN as BREC's authors run it, except that the head uses ordinary batch norm.
defaults:
  - /experiment/common/brec
  - /experiment/common/i2_gru

policy:
  hops: 8
  distances: [spd]
gnn:
  layers: 5
  after: [norm]
aggregation:
  label_rows: 50
  head: ["linear:16", elu, norm]
train:
  batch_size: 16
  lr: 1.0e-5
brec:
  loss_limit: 0.2
