# @package _global_
# DSS-GNN on EXP, or with dataset=cexp.
defaults:
  - /experiment/exp/ds
  - override /aggregation: dss
