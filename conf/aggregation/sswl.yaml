# @package _global_
# GNN-SSWL: messages within subgraphs, and between those of neighbouring roots.
defaults:
  - override /policy: identity

aggregation:
  name: sswl
  _target_: ngnn.nn.SSWL
