# DGCNN's layers: the mean over a node and its neighbours. aggregation=sort_pool completes it.
name: dgcnn
_target_: ngnn.nn.MeanGCN
width: 32
after: [tanh]
jump: layers
