name: chembl
reader: chembl
