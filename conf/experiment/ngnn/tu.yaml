# @package _global_
# Nested GNN on the TU sets (Zhang & Li 2021, Table 4). With policy=none, its plain baselines.
defaults:
  - override /dataset: mutag
  - override /policy: ego
  - override /gnn: gin
  - override /aggregation: nested
  - override /schedule: step

policy:
  hops: 3
  distances: [spd, resistance]
gnn:
  layers: ${plus:${policy.hops},1}
  width: 32
  jump: layers
  # The authors' plain GIN has a different MLP from their nested one.
  mlp: "${case:${policy.name},{none: [linear, relu, linear]},[linear, norm, relu, linear]}"
  after: "${case:${gnn.name},{gin: ${case:${policy.name},{none: [relu, norm]},[norm, relu]}},[relu]}"
aggregation:
  head: ["linear:32", relu, "dropout:0.5"]
train:
  epochs: 100
  batch_size: 128
  lr: 0.01
  select: valid_loss
  binary_logits: 2
  # Use the authors' running averages on the sets where that reproduces their figures.
  norm_statistics: "${case:${dataset.name},{mutag: running, ptc_mr: running, proteins: running, enzymes: running},reestimated}"
