# For each node and each of its neighbours, the node's ego network with both marked.
name: ego_pair
_target_: ngnn.bags.EgoPair
