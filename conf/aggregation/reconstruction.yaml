# @package _global_
# Reconstruction GNN: the mean over the subgraphs that lack one node.
defaults:
  - override /policy: node_deleted

aggregation:
  name: reconstruction
  _target_: ngnn.nn.Reconstruction
