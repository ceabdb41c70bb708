# @package _global_
# The defaults for a table of molecules: the best on validation data in conf/table/molecules.yaml.
gnn:
  layers: 3
aggregation:
  graph_pool: sum
  head: [norm, "linear:128", relu]
train:
  epochs: 40
  lr: 0.002
schedule:
  name: cosine
