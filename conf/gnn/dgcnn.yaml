# DGCNN's layers: the mean over a node and its neighbours. Use with aggregation=sort_pool.
name: dgcnn
_target_: ngnn.nn.MeanGCN
width: 32
after: [tanh]
jump: layers
