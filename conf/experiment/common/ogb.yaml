# @package _global_
# OGB's own GIN on molhiv; with gnn=gcn, its GCN.
defaults:
  - override /dataset: molhiv
  - override /gnn: gine

gnn:
  label: "${case:${gnn.name},{gine: GIN},null}"
  layers: 5
  width: 300
  dropout: 0.5
  mlp: ["linear:2x", norm, relu, linear]
  edge_features: "${case:${gnn.name},{gcn: true},false}"
  last_activation: false
encoder:
  width: ${gnn.width}
  init: xavier
