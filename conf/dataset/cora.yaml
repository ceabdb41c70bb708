name: cora
reader: planetoid
level: node
