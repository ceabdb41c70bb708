# MoleculeNet's free energy of hydration, read as your own table would be.
name: freesolv
reader: smiles
targets: [expt]
