# @package _global_
# N²-GNN: states on pairs of nodes, with messages from the neighbours of both.
defaults:
  - override /policy: none

gnn:
  after: [norm]
aggregation:
  name: n2
  _target_: ngnn.nn.N2GNN
