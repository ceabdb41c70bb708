# DropGNN's bag: copies of the graph in which random nodes lose their input.
name: node_dropped
_target_: ngnn.bags.NodeDropped
