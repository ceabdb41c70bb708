# For each node, the whole graph, unmarked: the papers' NULL.
name: identity
_target_: ngnn.bags.Identity
