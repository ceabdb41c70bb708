# Graph convolution. On your own data, or with `edge_features`, it reads edge features as OGB's does.
defaults:
  - auto
  - _self_

name: gcn
_target_: ngnn.nn.GCN
