"""Reads molecules with RDKit, and turns them into graphs and descriptors.

- `molecule_files`: finds the SMILES in a table, a `.smi` file or an SDF file.
- `salts`: strips counter-ions and solvents.
- `molecules`: parses SMILES into graphs with OGB's atom and bond features.
- `descriptors`: computes whole-molecule features.
"""
