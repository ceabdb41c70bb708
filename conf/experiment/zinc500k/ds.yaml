# @package _global_
# DS-GNN on ZINC within 500k parameters.
defaults:
  - /experiment/common/zinc
  - override /aggregation: ds

gnn:
  jump: all
aggregation:
  set_encoder: invariant
  set_widths: [128, 128]
