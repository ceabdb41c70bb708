# @package _global_
# The protocol of ESAN and SUN on ZINC, at the size of the 500k table.
defaults:
  - override /dataset: zinc
  - override /gnn: gine
  - override /schedule: plateau

gnn:
  label: "${case:${gnn.name},{gine: GIN},null}"
  layers: 6
  width: 128
encoder:
  width: ${gnn.width}
train:
  epochs: 400
  batch_size: 128
  select: last
  standardize: false
schedule:
  floor: 1e-5
  stop_under_floor: true
