# @package _global_
# DS-GNN on SR25. Deleting edges tells its 15 graphs apart; node-based policies cannot.
defaults:
  - override /dataset: sr25
  - override /policy: edge_deleted
  - override /aggregation: ds
  - override /schedule: cosine

policy:
  hops: 1
gnn:
  width: 32
aggregation:
  # The graphs' embeddings differ only slightly. Batch norm over all 15 magnifies the differences.
  head: [norm, "linear:2x", relu]
train:
  epochs: 200
  batch_size: 15
  select: last
