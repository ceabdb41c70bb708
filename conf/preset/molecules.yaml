# @package _global_
# The defaults for a table of molecules. conf/table/molecules.yaml compares the candidates.
gnn:
  layers: 3
aggregation:
  graph_pool: sum
  head: [norm, "linear:128", relu]
train:
  lr: 0.002
schedule:
  name: cosine
