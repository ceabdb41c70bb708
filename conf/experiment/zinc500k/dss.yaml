# @package _global_
# DSS-GNN on ZINC within 500k parameters.
defaults:
  - /experiment/common/zinc
  - override /aggregation: dss
