# @package _global_
# DS-GNN, as BREC's authors run it.
defaults:
  - /experiment/common/brec
  - override /policy: ego_plus
  - override /aggregation: ds

gnn:
  layers: 10
train:
  epochs: 30
optimizer:
  weight_decay: 1.0e-5
brec:
  loss_limit: 0.0
