# @package _global_
# SUN, as BREC's authors run it.
defaults:
  - /experiment/common/brec
  - override /policy: ego_plus
  - override /aggregation: sun

gnn:
  layers: 9
brec:
  loss_limit: 0.01
