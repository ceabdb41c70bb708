# GIN whose messages read edge features.
name: gine
_target_: ngnn.nn.GINE
