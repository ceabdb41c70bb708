# GNN-SSWL: messages within subgraphs, and between those of neighbouring roots.
defaults:
  - override /policy: identity

name: sswl
_target_: ngnn.nn.SSWL
