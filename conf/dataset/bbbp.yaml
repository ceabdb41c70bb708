# MoleculeNet's passage through the blood-brain barrier, read as your own table would be.
name: bbbp
reader: smiles
targets: [p_np]
