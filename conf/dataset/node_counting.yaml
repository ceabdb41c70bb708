name: node_counting
reader: node_counting
level: node
targets: [3-cycle]
