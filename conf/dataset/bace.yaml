# @package _global_
# MoleculeNet's inhibitors of BACE-1, read like any table of SMILES.
defaults:
  # This applies only if no experiment is chosen.
  - override /preset: "${case:${experiment},{None: molecules},none}"

dataset:
  name: bace
  reader: smiles
  targets: [Class]
