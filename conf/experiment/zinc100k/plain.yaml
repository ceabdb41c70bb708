# @package _global_
# The baselines of the 100k table on ZINC: GIN, and with gnn=gcn or gnn=pna the others.
defaults:
  - /experiment/zinc500k/plain

gnn:
  layers: 4
  width: "${case:${gnn.name},{gcn: 137, pna: 19},102}"
