# @package _global_
# MoleculeNet's free energy of hydration, read like any table of SMILES.
defaults:
  # This applies only if no experiment is chosen.
  - override /preset: "${case:${experiment},{None: molecules},none}"

dataset:
  name: freesolv
  reader: smiles
  targets: [expt]
