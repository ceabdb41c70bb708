# For each of the few most central nodes, the graph with that node marked.
name: central
_target_: ngnn.bags.Central
