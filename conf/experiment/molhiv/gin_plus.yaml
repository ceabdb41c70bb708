# @package _global_
# GIN+ on molhiv.
defaults:
  - /experiment/common/plus
  - override /dataset: molhiv

gnn:
  layers: 3
  width: 256
encoder:
  init: xavier
  encodings: [{kind: rwse, size: 20, width: 16}]
train:
  lr: 1e-4
