# For each node, the graph with that node marked.
name: node_marked
_target_: ngnn.bags.NodeMarked
