# @package _global_
# The training settings that HyMN and the tuned plain GNNs have in common.
defaults:
  - override /optimizer: adamw
  - override /schedule: cosine

gnn:
  residual: true
  common_edges: true
encoder:
  width: ${gnn.width}
train:
  clip: 1
  standardize: false
optimizer:
  weight_decay: "${case:${dataset.name},{peptides_func: 0},1e-5}"
schedule:
  warmup: "${case:${dataset.name},{zinc: 50},5}"
  warmup_from: 1e-6
