# @package _global_
# A plain GCN on the public split of Cora, or with dataset=citeseer of CiteSeer.
defaults:
  - override /dataset: cora
  - override /policy: none
  - override /gnn: gcn
  - override /aggregation: nested

encoder:
  unit_sum: true
  dropout: 0.5
gnn:
  layers: 2
  # The authors use 16, but this width scores better on Cora's validation nodes.
  width: 64
  after: [relu]
  dropout: 0.5
aggregation:
  headless: true
train:
  epochs: 200
  batch_size: 140
  eval_batch_size: 1500
  lr: 0.01
  select: valid_loss
optimizer:
  weight_decay: 5.0e-4
