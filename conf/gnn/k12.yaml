# 1-2-GNN: the 1-GNN, then a branch on all pairs of nodes.
name: k12
_target_: ngnn.nn.EdgeConditioned
width: 64
first_width: 32
layers: 3
after: [elu]
sets: [2]
