# @package _global_
# GNN-AK-ctx on ZINC, at the width that keeps it within 500k parameters.
defaults:
  - /experiment/common/zinc_ak
  - override /aggregation: gnn_ak_ctx

gnn:
  width: 106
