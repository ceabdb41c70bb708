# @package _global_
# GNN-AK on ZINC, at the width that keeps it within 500k parameters.
defaults:
  - /experiment/common/zinc_ak
  - override /aggregation: gnn_ak

gnn:
  width: 124
