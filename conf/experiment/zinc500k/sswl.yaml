# @package _global_
# GNN-SSWL on ZINC within 500k parameters.
defaults:
  - /experiment/common/zinc
  - override /aggregation: sswl

gnn:
  width: 96
schedule:
  floor: 0
  stop_under_floor: false
