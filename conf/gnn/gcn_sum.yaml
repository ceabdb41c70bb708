# The GCN of GCN+ and HyMN: a sum over the neighbours, without normalisation.
defaults:
  - auto
  - _self_

name: gcn_sum
_target_: ngnn.nn.SumGCN
