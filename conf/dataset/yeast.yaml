# @package _global_
defaults:
  # These apply only if no experiment is chosen.
  - override /preset: "${case:${experiment},{None: networks},none}"
  # Each example is a subgraph already, so the default scheme runs as a plain GNN.
  - override /policy: "${case:${experiment},{None: ${case:${aggregation},{nested: none},ego}},ego}"

dataset:
  name: yeast
  reader: seal
  level: link
