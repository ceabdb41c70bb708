# @package _global_
# Nested GIN with a virtual node on molpcba (Zhang & Li 2021, Table 5). With policy=none, OGB's baselines.
defaults:
  - /experiment/ngnn/molhiv
  - override /dataset: molpcba

policy:
  hops: 3
gnn:
  layers: "${case:${policy.name},{none: 5},4}"
  dropout: "${case:${policy.name},{none: 0.5},0.35}"
aggregation:
  # Not every policy has a centre, and not every scheme can pool it.
  subgraph_pool: "${case:${aggregation.name},{nested: ${case:${policy.name},{ego: centre, ego_plus: centre},mean}},mean}"
train:
  epochs: "${case:${policy.name},{none: 100},150}"
