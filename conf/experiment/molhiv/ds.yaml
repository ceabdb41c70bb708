# @package _global_
# DS-GNN on molhiv, or with dataset=moltox21.
defaults:
  - /experiment/molhiv/dss
  - override /aggregation: ds

aggregation:
  subgraph_pool: "${case:${gnn.name},{gcn: sum},mean}"
