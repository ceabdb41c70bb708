# @package _global_
# HyMN: the graph, and a few copies in which a central node is marked in every layer.
defaults:
  - override /policy: central

aggregation:
  name: hymn
  _target_: ngnn.nn.HyMN
