# @package _global_
# GIN+ on Peptides-func.
defaults:
  - /experiment/common/plus
  - override /dataset: peptides_func

gnn:
  layers: 3
  width: 240
  dropout: 0.2
encoder:
  init: xavier
  encodings: [{kind: rwse, size: 32, width: 28}]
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
  epochs: 300
  batch_size: 16
  lr: 5e-4
