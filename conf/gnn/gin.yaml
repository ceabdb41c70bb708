# Graph isomorphism network. It ignores edge features.
name: gin
_target_: ngnn.nn.GIN
