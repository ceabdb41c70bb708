# ID-GNN: roots have weights of their own, and only they are pooled.
name: id_gnn
_target_: ngnn.nn.IDGNN
