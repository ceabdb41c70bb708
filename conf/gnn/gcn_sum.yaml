# The GCN of GCN+ and HyMN: a sum over the neighbours, without normalisation.
name: gcn_sum
_target_: ngnn.nn.SumGCN
