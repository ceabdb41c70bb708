# @package _global_
# Peptides-func with embedded atoms, AdamW and a cosine schedule.
defaults:
  - override /dataset: peptides_func
  - override /optimizer: adamw
  - override /schedule: cosine

encoder:
  width: ${gnn.width}
  init: xavier
optimizer:
  weight_decay: 0
