# Gated graph network: a GRU cell reads the sum of the neighbours.
name: ggnn
_target_: ngnn.nn.GGNN
