# Your own table: dataset=smiles dataset.path=FILE dataset.targets=[COLUMN]
name: smiles
reader: smiles
