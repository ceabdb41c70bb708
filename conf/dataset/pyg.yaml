# Your own PyG data set: dataset=pyg dataset._target_=my.module.MyDataset +dataset.root=DIR
name: pyg
reader: pyg
