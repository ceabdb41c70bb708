# @package _global_
# GNN-SSWL+ on ZINC within 500k parameters.
defaults:
  - /experiment/zinc500k/sswl
  - override /aggregation: sswl_plus
