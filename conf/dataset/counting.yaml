name: counting
reader: counting
targets: [triangle]
