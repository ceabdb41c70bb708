# Three networks: dataset.name=brazil, europe or usa.
name: brazil
reader: airports
level: node
