# @package _global_
# Reconstruction GNN on CSL: its authors' network, trained as DS-GNN is.
defaults:
  - /experiment/csl/ds
  - override /aggregation: reconstruction

gnn:
  layers: 4
  width: 110
  after: [relu, norm]
  jump: layers
aggregation:
  head: [linear, relu]
