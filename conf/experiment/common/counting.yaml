# @package _global_
# Substructure counting, one of dataset.targets at a time, from constant inputs.
defaults:
  - override /dataset: counting
  - override /schedule: step

policy:
  hops: 2
gnn:
  layers: 6
  width: 96
encoder:
  degrees: false
train:
  epochs: 250
  batch_size: 128
  standardize: false
