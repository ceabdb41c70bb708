# Gated graph convolution, which also updates a state on each edge.
name: gated_gcn
_target_: ngnn.nn.GatedGCN
common_edges: true
