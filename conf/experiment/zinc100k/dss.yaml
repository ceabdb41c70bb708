# @package _global_
# DSS-GNN on ZINC within 100k parameters.
defaults:
  - /experiment/zinc500k/dss

gnn:
  layers: 4
  width: 64
train:
  norm_statistics: running # as in the authors' code; this reproduces their figures
