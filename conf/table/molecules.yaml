help: The candidates for the defaults of dataset=smiles, beside a random forest
# The SMILES come with OGB's copies, which `dataset=ogb dataset.name=molbace` and so on download.
common: split.only=[0,1]
quick_overrides: train.epochs=2 train.limit=64 split.only=0
parts:
  main:
    title: Defaults for molecules
    sweeps:
      - dataset=chembl train.epochs=40,100 dataset.descriptors=[],[rdkit]
      - >-
        dataset=smiles dataset.name=bace dataset.targets=[Class]
        dataset.path=\${data_dir}/OGB/ogbg_molbace/mapping/mol.csv.gz
        train.epochs=40,100 dataset.descriptors=[],[rdkit]
      - >-
        dataset=smiles dataset.name=bbbp dataset.targets=[p_np]
        dataset.path=\${data_dir}/OGB/ogbg_molbbbp/mapping/mol.csv.gz
        train.epochs=40,100 dataset.descriptors=[],[rdkit]
      - >-
        dataset=smiles dataset.name=esol "dataset.targets=['measured log solubility in mols per litre']"
        dataset.path=\${data_dir}/OGB/ogbg_molesol/mapping/mol.csv.gz
        train.epochs=40,100 dataset.descriptors=[],[rdkit]
      - >-
        dataset=smiles dataset.name=freesolv dataset.targets=[expt]
        dataset.path=\${data_dir}/OGB/ogbg_molfreesolv/mapping/mol.csv.gz
        train.epochs=40,100 dataset.descriptors=[],[rdkit]
      - dataset=chembl preset=none
      - >-
        dataset=smiles dataset.name=bace dataset.targets=[Class]
        dataset.path=\${data_dir}/OGB/ogbg_molbace/mapping/mol.csv.gz
        preset=none
      - >-
        dataset=smiles dataset.name=bbbp dataset.targets=[p_np]
        dataset.path=\${data_dir}/OGB/ogbg_molbbbp/mapping/mol.csv.gz
        preset=none
      - >-
        dataset=smiles dataset.name=esol "dataset.targets=['measured log solubility in mols per litre']"
        dataset.path=\${data_dir}/OGB/ogbg_molesol/mapping/mol.csv.gz
        preset=none
      - >-
        dataset=smiles dataset.name=freesolv dataset.targets=[expt]
        dataset.path=\${data_dir}/OGB/ogbg_molfreesolv/mapping/mol.csv.gz
        preset=none
