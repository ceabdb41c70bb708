# @package _global_
# GNN-SSWL+: a copy also reads its node's state as a root.
defaults:
  - override /policy: identity

aggregation:
  name: sswl_plus
  _target_: ngnn.nn.SSWL
  root_term: true
