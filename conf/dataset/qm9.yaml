name: qm9
reader: qm9
targets: [mu]
