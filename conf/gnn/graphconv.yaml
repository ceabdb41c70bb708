# One linear map for a node and one for the sum of its neighbours.
name: graphconv
_target_: ngnn.nn.GraphConv
