# @package _global_
# HyMN with GIN on Peptides-func.
defaults:
  - /experiment/common/hymn
  - override /dataset: peptides_func

policy:
  copies: 1
gnn:
  layers: 10
  width: 145
  dropout: 0.1
encoder:
  init: xavier
  encodings: [{kind: cse, size: 20, width: 18}]
aggregation:
  head:
    - "dropout:${gnn.dropout}"
    - linear
    - gelu
    - "dropout:${gnn.dropout}"
    - linear
    - gelu
    - "dropout:${gnn.dropout}"
train:
  epochs: 250
  batch_size: 200
  eval_batch_size: 200
# These settings keep a run under 4 GB. In training, dropout ends sharing after one layer anyway.
engine:
  share: false
  release_mb: 64
