# @package _global_
# The defaults for an edge list and for SEAL's networks.
policy:
  # Links use one hop, because three would reach nearly all of the subgraph around a pair.
  hops: "${case:${dataset.level},{link: 1},3}"
train:
  # Labels are often few, and a score on a handful of validation nodes can be perfect after one
  # epoch, long before the model has learned.
  select: valid_loss
