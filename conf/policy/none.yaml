# The graph itself: a plain GNN.
name: none
_target_: ngnn.bags.Whole
