# GNN-AK-ctx: a node also gathers its copies in other subgraphs.
name: gnn_ak_ctx
_target_: ngnn.nn.GNNAK
subgraph_pool: sum
graph_pool: sum
head: ["linear:nobias", norm, relu]
parts: [centroid, subgraph, context]
