# @package _global_
# Your own network: dataset=edges dataset.path=FILE [dataset.nodes=FILE] dataset.level=node|link|graph
defaults:
  # These apply only if no experiment is chosen.
  - override /preset: "${case:${experiment},{None: networks},none}"
  # Marking the root tells a subgraph which node's features are the root's.
  - override /policy: "${case:${experiment},{None: ego_plus},ego}"

dataset:
  name: edges
  reader: edges
  directed: false
