# GIN, which on your own data reads the edge features, as GINE does.
name: gin
_target_: ngnn.nn.GIN
