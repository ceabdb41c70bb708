# @package _global_
# ID-GNN on ZINC, at the depth and width of Nested GIN. Its authors have no recipe for it.
defaults:
  - /experiment/common/zinc
  - override /aggregation: id_gnn
