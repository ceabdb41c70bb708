# @package _global_
# DS-GNN on CSL. Ego networks need four hops to tell its ten classes apart.
defaults:
  - /experiment/common/esan
  - override /dataset: csl
  - override /aggregation: ds

split:
  folds: 5
policy:
  hops: 4
gnn:
  layers: 8
  width: 32
  jump: all
train:
  batch_size: 16
