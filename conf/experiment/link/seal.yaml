# @package _global_
# SEAL: DGCNN on the labelled subgraph around each pair. The batch of 50 is the default of its
# authors' code. Their table was made with train.batch_size=1.
defaults:
  - override /dataset: usair
  - override /policy: none
  - override /gnn: dgcnn
  - override /aggregation: sort_pool

dataset:
  level: link
policy:
  hops: 1  # for policy=ego; with more hops, each ego network would be the whole subgraph
train:
  epochs: 50
  batch_size: 50
  lr: 1e-4
  select: valid_loss
  binary_logits: 2
