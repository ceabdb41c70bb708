# For each edge, the graph without it.
name: edge_deleted
_target_: ngnn.bags.EdgeDeleted
