# @package _global_
# DSS-GNN on CSL.
defaults:
  - /experiment/csl/ds
  - override /aggregation: dss
