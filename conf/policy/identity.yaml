# For each node, the whole graph, unmarked. The papers call this policy NULL.
name: identity
_target_: ngnn.bags.Identity
