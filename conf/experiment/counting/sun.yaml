# @package _global_
# SUN counts substructures.
defaults:
  - /experiment/common/counting
  - override /aggregation: sun

gnn:
  layers: "${case:${policy.name},{ego: 5},6}"
  width: "${case:${policy.name},{ego: 110},96}"
  train_eps: false
