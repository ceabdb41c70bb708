# @package _global_
# BREC's paired test. With task=distinguish, a recipe gives its model's upper bound instead.
defaults:
  - override /dataset: brec
  - override /task: brec

policy:
  hops: 6
gnn:
  width: 32
  train_eps: "${case:${gnn.name},{gin: false},true}"
encoder:
  degrees: false
train:
  batch_size: 32
