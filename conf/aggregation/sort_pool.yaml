# DGCNN's readout: sort the nodes, or the subgraphs of a bag, and convolve along the first k.
name: sort_pool
_target_: ngnn.nn.SortPool
