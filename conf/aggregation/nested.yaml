# Nested GNN: pool each subgraph, then the subgraphs. With policy=none, a plain GNN.
name: nested
_target_: ngnn.nn.Nested
