# DS-GNN: encode each subgraph by itself, then the set of them.
name: ds
_target_: ngnn.nn.DS
