# Graph attention with one head.
name: gat
_target_: ngnn.nn.GAT
