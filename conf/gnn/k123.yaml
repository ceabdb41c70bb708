# 1-2-3-GNN: the 1-GNN, then branches on pairs and on connected triples.
name: k123
_target_: ngnn.nn.EdgeConditioned
width: 64
first_width: 32
layers: 3
after: [elu]
sets: [2, 3]
