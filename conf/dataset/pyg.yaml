# @package _global_
# Your own PyG data set: dataset=pyg dataset._target_=my.module.MyDataset +dataset.root=DIR
dataset:
  name: pyg
  reader: pyg
gnn:
  edge_features: auto
