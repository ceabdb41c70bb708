# @package _global_
# Nested GNN counts at each node. It can count cycles of up to four nodes.
defaults:
  - /experiment/common/node_counting
  - override /policy: ego_plus
  - override /aggregation: nested

aggregation:
  subgraph_pool: sum
  head: ["linear:32", elu, "linear:16", elu]
