# @package _global_
# Your own table: dataset=smiles dataset.path=FILE dataset.targets=[COLUMN]
defaults:
  # This applies only if no experiment is chosen.
  - override /preset: "${case:${experiment},{None: molecules},none}"

dataset:
  name: smiles
  reader: smiles
