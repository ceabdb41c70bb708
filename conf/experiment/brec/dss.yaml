# @package _global_
# DSS-GNN, as BREC's authors run it.
defaults:
  - /experiment/common/brec
  - override /policy: ego_plus
  - override /aggregation: dss

gnn:
  layers: 9
brec:
  loss_limit: 0.01
