name: citeseer
reader: planetoid
level: node
