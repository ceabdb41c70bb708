# Graph convolution. On your own data, or with `edge_features`, OGB's form, which reads them.
defaults:
  - auto
  - _self_

name: gcn
_target_: ngnn.nn.GCN
