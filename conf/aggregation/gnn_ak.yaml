# GNN-AK: each layer refills the subgraphs from the nodes, and gathers the nodes again.
name: gnn_ak
_target_: ngnn.nn.GNNAK
