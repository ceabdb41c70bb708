# @package _global_
# Subgraphormer: GNN-SSWL+ with attention, and optionally with eigenvectors as positions.
defaults:
  - override /policy: identity
  - override /gnn: attention

aggregation:
  name: subgraphormer
  _target_: ngnn.nn.Subgraphormer
