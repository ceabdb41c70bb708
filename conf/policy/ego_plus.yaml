# Ego networks with their roots marked.
name: ego_plus
_target_: ngnn.bags.EgoPlus
