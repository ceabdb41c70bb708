# Reconstruction GNN: the mean over the subgraphs that lack one node.
defaults:
  - override /policy: node_deleted

name: reconstruction
_target_: ngnn.nn.Reconstruction
