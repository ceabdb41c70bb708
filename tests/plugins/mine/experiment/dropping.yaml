# @package _global_
gnn:
  dropout: 0.5
  width: ${plus:${policy.hops},4}
