help: The candidates for the defaults of dataset=smiles, beside a random forest
common: dataset=freesolv,esol,chembl,bace,bbbp split.only=[0,1]
quick_overrides: train.epochs=2 train.limit=64 split.only=0
parts:
  main:
    title: Defaults for molecules
    sweeps:
      - train.epochs=40,100 dataset.descriptors=[],[rdkit]
      - preset=none
