# Test ROC-AUC on ogbg-molhiv. Those of Nested GNN are in nested_gnn.yaml.

- paper: Bevilacqua et al. 2022
  second_hand: the NeurIPS 2024 reviews of Schur-Net
  listed_with: molhiv/*
  runs: 10
  percent: true
  columns: [molhiv]
  methods:
    DS-GNN (EGO+): {run: experiment=molhiv/ds policy=ego_plus, test: [77.40 ± 2.19]}
    DSS-GNN (EGO+): {run: experiment=molhiv/dss policy=ego_plus, test: [76.78 ± 1.66]}

- paper: Frasca et al. 2022
  second_hand: the NeurIPS 2024 reviews of Schur-Net
  listed_with: molhiv/*
  runs: 10
  percent: true
  columns: [molhiv]
  methods:
    SUN (EGO+): {run: experiment=molhiv/sun policy=ego_plus, test: [80.03 ± 0.55]}

- paper: Bar-Shalom et al. 2024
  where: Table 1
  second_hand: a machine transcription
  listed_with: molhiv/*
  runs: 3
  percent: true
  note: Subgraphormer's settings were searched, and the winners were not released.
  columns: [molhiv]
  methods:
    Subgraphormer: {run: experiment=molhiv/subgraphormer, test: [80.38 ± 1.92]}
    Subgraphormer+PE:
      run: experiment=molhiv/subgraphormer aggregation.eigenvectors=8
      test: [79.48 ± 1.28]

- paper: Huang et al. 2023
  second_hand: a machine transcription of the DRFWL(2) paper (arXiv 2309.04941)
  listed_with: molhiv/*
  percent: true
  columns: [molhiv]
  methods:
    I²-GNN: {run: experiment=molhiv/i2, test: [78.68 ± 0.93]}

- paper: Zhao et al. 2022
  where: Table 3
  listed_with: molhiv/*
  runs: 5
  percent: true
  columns: [molhiv]
  methods:
    GNN-AK+: {run: experiment=molhiv/gnn_ak_plus, test: [79.61 ± 1.19]}

- paper: Zhang et al. 2023
  where: recomputed from the logs of subgraph23/SWL at 68ac2fe, last epoch
  listed_with: molhiv/*
  runs: 8
  percent: true
  note: The best validation epoch of GNN-SSWL+ gives 79.08 ± 0.47 in the same logs.
  columns: [molhiv]
  methods:
    GNN-SSWL+: {test: [79.58 ± 0.35]}

- paper: Bar-Shalom et al. 2024
  where: Table 1 (baselines)
  second_hand: a machine transcription
  listed_with: molhiv/*
  percent: true
  columns: [molhiv]
  methods:
    GCN: {run: experiment=molhiv/plain gnn=gcn, test: [76.06 ± 0.97]}
    GIN: {run: experiment=molhiv/plain, test: [75.58 ± 1.40]}
    Reconstruction GNN: {test: [76.32 ± 1.40]}

- paper: Luo et al. 2025
  where: Table 4
  second_hand: a machine transcription
  listed_with: molhiv/*
  percent: true
  note: A third party's rebuild got 78.2 for GCN+ and 77.5 for GatedGCN+.
  columns: [molhiv]
  methods:
    GIN+: {run: experiment=molhiv/gin_plus, test: [79.28 ± 0.99]}
    GCN+: {run: experiment=molhiv/gcn_plus, test: [80.12 ± 1.24]}
    GatedGCN+: {run: experiment=molhiv/gated_gcn_plus, test: [80.40 ± 1.64]}

- paper: Southern et al. 2025
  second_hand: a machine transcription
  listed_with: molhiv/*
  percent: true
  columns: [molhiv]
  methods:
    HyMN GIN: {run: experiment=molhiv/hymn, test: [81.01 ± 1.17]}
