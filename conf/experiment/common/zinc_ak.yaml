# @package _global_
# The protocol, MLP and readout of the GNN-AK authors on ZINC.
defaults:
  - /experiment/common/zinc
  - override /schedule: step

gnn:
  mlp: ["linear:nobias", norm, relu, "linear:nobias"]
  residual: true
aggregation:
  graph_pool: sum
  head: ["linear:nobias", norm, relu]
train:
  epochs: 310
  select: valid_score
