# @package _global_
# DS-GNN with edge deletion, which 3-WL does not bound. It has no published figure.
defaults:
  - /experiment/common/brec_magnified
  - override /policy: edge_deleted
