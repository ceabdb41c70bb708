# @package _global_
# SUN on ZINC with about 500k parameters.
defaults:
  - /experiment/common/zinc
  - override /aggregation: sun

gnn:
  width: 64
schedule:
  patience: 40
