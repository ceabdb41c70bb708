# For each node, the graph without it.
name: node_deleted
_target_: ngnn.bags.NodeDeleted
