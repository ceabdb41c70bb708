# @package _global_
# MoleculeNet's blood-brain barrier penetration, read like any table of SMILES.
defaults:
  # This applies only if no experiment is chosen.
  - override /preset: "${case:${experiment},{None: molecules},none}"

dataset:
  name: bbbp
  reader: smiles
  targets: [p_np]
