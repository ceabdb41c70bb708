# DSS-GNN: the copies of a node share information at every layer.
name: dss
_target_: ngnn.nn.DSS
