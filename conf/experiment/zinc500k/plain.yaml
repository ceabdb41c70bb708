# @package _global_
# The baselines of the 500k table on ZINC: GIN, and with gnn=gcn or gnn=pna the others.
defaults:
  - /experiment/common/zinc_ak
  - override /policy: none

gnn:
  width: "${case:${gnn.name},{pna: 36},128}"
