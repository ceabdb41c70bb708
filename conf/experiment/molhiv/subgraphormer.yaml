# @package _global_
# Subgraphormer on molhiv: two residual layers with linear maps, trained by ASAM.
defaults:
  - override /dataset: molhiv
  - override /aggregation: subgraphormer
  - override /optimizer: asam

gnn:
  layers: 2
  width: 60
  dropout: 0.3
  residual: true
encoder:
  width: ${gnn.width}
  init: xavier
aggregation:
  maps: [linear]
train:
  lr: 0.01
