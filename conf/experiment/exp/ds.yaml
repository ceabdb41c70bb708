# @package _global_
# DS-GNN on EXP, or with dataset=cexp.
defaults:
  - /experiment/common/esan
  - override /dataset: exp
  - override /aggregation: ds

split:
  kind: stratified
gnn:
  layers: 6
  width: 32
  jump: all
