# GNN-AK-ctx: a node also gathers its copies in other subgraphs.
name: gnn_ak_ctx
_target_: ngnn.nn.GNNAK
parts: [centroid, subgraph, context]
