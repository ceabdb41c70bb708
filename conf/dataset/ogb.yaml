# Any ogbg-mol set: dataset=ogb dataset.name=molbace
name: ogb
reader: ogb
