# @package _global_
# ESAN's cross-validation. It has no test set, and picks the epoch on the folds that it reports.
defaults:
  - override /schedule: step

split:
  validation: held_out
  seed: 0
policy:
  hops: 2
gnn:
  layers: "${case:${gnn.name},{graphconv: 3},4}"
  width: "${case:${gnn.name},{graphconv: 64},32}"
  jump: "${case:${gnn.name},{graphconv: last},all}"
  train_eps: false
train:
  epochs: 350
  select: "${case:${split.validation},{held_out: held_out_mean},valid_score}"
  skip_single_graph_batch: true
