# @package _global_
# Nested GIN with a virtual node on molhiv (Zhang & Li 2021, Table 5). With policy=none, OGB's baselines.
defaults:
  - /experiment/common/ogb

policy:
  hops: 4
  distances: [spd, resistance]
gnn:
  layers: "${case:${policy.name},{none: 5},6}"
  dropout: "${case:${policy.name},{none: 0.5},0.65}"
  virtual_node: true
aggregation:
  head: []
train:
  ensemble_every: 10
