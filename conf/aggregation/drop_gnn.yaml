# @package _global_
# DropGNN: the mean over copies of the graph with random nodes dropped.
defaults:
  - override /policy: node_dropped

aggregation:
  name: drop_gnn
  _target_: ngnn.nn.DropGNN
