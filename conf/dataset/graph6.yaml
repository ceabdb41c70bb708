# Your own file, one graph a line: dataset=graph6 dataset.path=FILE
name: graph6
reader: graph6
