# @package _global_
# MoleculeNet's solubility in water, read like any table of SMILES.
defaults:
  # This applies only if no experiment is chosen.
  - override /preset: "${case:${experiment},{None: molecules},none}"

dataset:
  name: esol
  reader: smiles
  targets: [measured log solubility in mols per litre]
