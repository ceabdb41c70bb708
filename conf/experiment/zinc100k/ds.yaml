# @package _global_
# DS-GNN on ZINC within 100k parameters.
defaults:
  - /experiment/zinc500k/ds

gnn:
  layers: 4
  width: 64
aggregation:
  set_widths: [96]
train:
  norm_statistics: running # as in the authors' code; this reproduces their figures
