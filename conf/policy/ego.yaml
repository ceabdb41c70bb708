# For each node, the nodes within `hops` of it.
name: ego
_target_: ngnn.bags.Ego
