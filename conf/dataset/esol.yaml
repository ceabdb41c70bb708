# MoleculeNet's solubility in water, read as your own table would be.
name: esol
reader: smiles
targets: [measured log solubility in mols per litre]
