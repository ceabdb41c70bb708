# @package _global_
# The form of I²-GNN that its authors use on graphs without features.
defaults:
  - override /policy: ego_pair
  - override /gnn: ggnn
  - override /aggregation: i2

aggregation:
  exchange: false
  gated: false
  subgraph_pool: sum
  partner_pool: sum
  graph_pool: sum
  subgraph_steps: [linear, relu, linear]
  root_steps: [linear, relu, linear]
