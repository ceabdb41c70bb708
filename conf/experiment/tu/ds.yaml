# @package _global_
# DS-GNN on a TU set. With split.validation=separate, the epoch is chosen without the test fold.
defaults:
  - /experiment/common/esan
  - override /aggregation: ds
