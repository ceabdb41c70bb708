# The edge-conditioned 1-GNN.
name: k1
_target_: ngnn.nn.EdgeConditioned
width: 64
first_width: 32
layers: 3
after: [elu]
