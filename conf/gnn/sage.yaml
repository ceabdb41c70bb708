# GraphSAGE with the mean of all neighbours.
name: sage
_target_: ngnn.nn.SAGE
