# GNN-AK+: GNN-AK-ctx with distance embeddings and gates.
name: gnn_ak_plus
_target_: ngnn.nn.GNNAK
parts: [centroid, subgraph, context]
gate_width: 16
