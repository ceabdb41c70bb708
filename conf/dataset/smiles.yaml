# @package _global_
# Your own table: dataset=smiles dataset.path=FILE dataset.targets=[COLUMN]
dataset:
  name: smiles
  reader: smiles
gnn:
  edge_features: auto
