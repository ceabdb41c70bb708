# MoleculeNet's inhibitors of BACE-1, read as your own table would be.
name: bace
reader: smiles
targets: [Class]
