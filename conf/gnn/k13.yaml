# 1-3-GNN: the 1-GNN, then a branch on connected triples.
name: k13
_target_: ngnn.nn.EdgeConditioned
width: 64
first_width: 32
layers: 3
after: [elu]
sets: [3]
