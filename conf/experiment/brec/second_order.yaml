# @package _global_
# DS-GNN with node marking inside node marking. It has no published figure.
defaults:
  - /experiment/common/brec_magnified
  - override /policy: node_marked

policy:
  order: 2
