# Graph convolution; with `edge_features`, OGB's form of it.
name: gcn
_target_: ngnn.nn.GCN
