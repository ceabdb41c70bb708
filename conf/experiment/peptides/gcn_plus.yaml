# @package _global_
# GCN+ on Peptides-func.
defaults:
  - /experiment/peptides/gin_plus
  - override /gnn: gcn_sum

gnn:
  width: 275
  residual: false
  after: [norm, gelu]
aggregation:
  head:
    - "dropout:${gnn.dropout}"
    - linear
    - gelu
    - "dropout:${gnn.dropout}"
    - linear
    - gelu
    - "dropout:${gnn.dropout}"
    - linear
    - gelu
    - "dropout:${gnn.dropout}"
train:
  lr: 1e-3
