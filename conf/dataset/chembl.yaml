# @package _global_
dataset:
  name: chembl
  reader: chembl
gnn:
  edge_features: auto
