# @package _global_
# DS-GNN for pairs whose embeddings differ by too little for BREC's test to see.
defaults:
  - /experiment/common/brec
  - override /aggregation: ds

gnn:
  layers: 10
  eps: 0.4142 # at 0, GIN is weaker than colour refinement, and equal outputs give no gradient
aggregation:
  # The sum scales the difference by the size of the bag, and the norm removes the common part.
  graph_pool: sum
  head: [norm, "linear:2x", relu]
precision: float64 # these settings also magnify rounding errors
train:
  epochs: 30
optimizer:
  weight_decay: 1.0e-5
brec:
  loss_limit: 0.0
