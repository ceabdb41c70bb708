# @package _global_
# HyMN on molhiv.
defaults:
  - /experiment/common/hymn
  - override /dataset: molhiv

policy:
  copies: 2
  walk_length: 16
gnn:
  layers: 2
  width: 300
  after_residual: []
encoder:
  init: xavier
  encodings: [{kind: cse, size: 16, width: 16}]
aggregation:
  head: []
train:
  batch_size: 128
  lr: 1e-4
