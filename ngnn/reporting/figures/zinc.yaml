# Test MAE on the 12,000-graph ZINC. The talk is Haggai Maron's "Subgraph-based networks for
# expressive, efficient, and domain-independent graph learning". Its table for 100k parameters
# presents ESAN, and its table for 500k parameters presents SUN.

- paper: Bevilacqua et al. 2022
  second_hand: a talk by Maron
  listed_with: zinc100k/*
  runs: 10
  columns: [zinc]
  methods:
    DS-GNN (ED): {run: experiment=zinc100k/ds policy=edge_deleted, test: [0.172 ± 0.008]}
    DS-GNN (ND): {run: experiment=zinc100k/ds policy=node_deleted, test: [0.171 ± 0.010]}
    DS-GNN (EGO): {run: experiment=zinc100k/ds policy=ego, test: [0.126 ± 0.006]}
    DS-GNN (EGO+): {run: experiment=zinc100k/ds policy=ego_plus, test: [0.116 ± 0.009]}
    DSS-GNN (ED): {run: experiment=zinc100k/dss policy=edge_deleted, test: [0.172 ± 0.005]}

- paper: Bevilacqua et al. 2022
  second_hand: a talk by Maron
  listed_with: zinc100k/*
  runs: 10
  note: The published DSS-GNN (ND) figure is identified only by the order of the table's rows.
  columns: [zinc]
  methods:
    DSS-GNN (ND): {run: experiment=zinc100k/dss policy=node_deleted, test: [0.166 ± 0.004]}

- paper: Bar-Shalom et al. 2024
  where: Table 2 (baselines)
  second_hand: a machine transcription
  listed_with: zinc100k/*
  runs: 10
  columns: [zinc]
  methods:
    DSS-GNN (EGO+): {run: experiment=zinc100k/dss policy=ego_plus, test: [0.102 ± 0.003]}

- paper: Bevilacqua et al. 2022
  second_hand: a talk by Maron
  listed_with: zinc100k/*
  columns: [zinc]
  methods:
    GIN: {test: [0.252 ± 0.017]}
    PNA: {test: [0.188 ± 0.004]}
    DGN: {test: [0.168 ± 0.003]}
    HIMP: {test: [0.151 ± 0.006]}
    SMP: {test: [0.138]}
    GSN: {test: [0.108 ± 0.018]}
    CIN-small: {test: [0.094 ± 0.004]}

- paper: Frasca et al. 2022
  second_hand: a talk by Maron
  listed_with: zinc500k/*
  runs: 10
  columns: [zinc]
  methods:
    DS-GNN (EGO): {run: experiment=zinc500k/ds policy=ego, test: [0.115 ± 0.004]}
    DS-GNN (EGO+): {run: experiment=zinc500k/ds policy=ego_plus, test: [0.105 ± 0.003]}
    DSS-GNN (EGO): {run: experiment=zinc500k/dss policy=ego, test: [0.099 ± 0.003]}
    SUN (EGO): {run: experiment=zinc500k/sun policy=ego, test: [0.083 ± 0.003]}

- paper: Frasca et al. 2022
  second_hand: a talk by Maron
  listed_with: zinc500k/*
  runs: 10
  note: The widths behind the published Nested GIN and GNN-AK figures were not released.
  columns: [zinc]
  methods:
    Nested GIN: {run: experiment=zinc500k/nested, test: [0.111 ± 0.003]}
    GNN-AK: {run: experiment=zinc500k/gnn_ak, test: [0.105 ± 0.010]}
    GNN-AK-ctx: {run: experiment=zinc500k/gnn_ak_ctx, test: [0.093 ± 0.002]}

- paper: Frasca et al. 2022
  second_hand: a talk by Maron
  listed_with: zinc500k/*
  runs: 10
  note: >-
    The published GNN-AK+ figure is that of Maron's talk. Later papers quote 0.091 ± 0.011.
  columns: [zinc]
  methods:
    GNN-AK+: {run: experiment=zinc500k/gnn_ak_plus, test: [0.086]}

- paper: Frasca et al. 2022
  second_hand: the NeurIPS 2024 reviews of Schur-Net
  listed_with: zinc500k/*
  runs: 10
  columns: [zinc]
  methods:
    DSS-GNN (EGO+): {run: experiment=zinc500k/dss policy=ego_plus, test: [0.097 ± 0.006]}
    SUN (EGO+): {run: experiment=zinc500k/sun policy=ego_plus, test: [0.084 ± 0.002]}

- paper: Zhang et al. 2023
  where: recomputed from the logs of subgraph23/SWL at 68ac2fe, last epoch
  listed_with: zinc500k/*
  runs: 10
  columns: [zinc]
  methods:
    GNN-SSWL: {run: experiment=zinc500k/sswl, test: [0.0822 ± 0.0029]}
    GNN-SSWL+: {run: experiment=zinc500k/sswl_plus, test: [0.0703 ± 0.0046]}

- paper: Bar-Shalom et al. 2024
  where: Table 1
  second_hand: a machine transcription
  listed_with: zinc500k/*
  runs: 3
  note: Subgraphormer's settings were searched, and the winners were not released.
  columns: [zinc]
  methods:
    Subgraphormer: {run: experiment=zinc500k/subgraphormer, test: [0.067 ± 0.007]}
    Subgraphormer+PE:
      run: experiment=zinc500k/subgraphormer aggregation.eigenvectors=8
      test: [0.063 ± 0.001]

- paper: Chen et al. 2026
  where: Table 4 (baselines)
  listed_with: zinc500k/*
  runs: 10
  columns: [zinc]
  methods:
    N²-GNN: {run: experiment=zinc500k/n2, test: [0.059 ± 0.002]}

- paper: Chen et al. 2026
  where: Table 4 (baselines)
  listed_with: zinc500k/*
  columns: [zinc]
  methods:
    I²-GNN: {run: experiment=zinc500k/i2, test: [0.083 ± 0.001]}

- paper: Zhao et al. 2022
  where: Table 3
  listed_with: zinc500k/*
  runs: 3
  columns: [zinc]
  methods:
    GCN: {run: experiment=zinc500k/plain gnn=gcn, test: [0.321 ± 0.009]}
    GIN: {run: experiment=zinc500k/plain, test: [0.163 ± 0.004]}

- paper: Frasca et al. 2022
  second_hand: a talk by Maron
  listed_with: zinc500k/*
  columns: [zinc]
  methods:
    PNA: {test: [0.133 ± 0.011]}
    GSN: {test: [0.101 ± 0.010]}
    CIN: {test: [0.079 ± 0.006]}

- paper: Frasca et al. 2022
  where: recomputed from the learning curves of beabevi/SUN at bc12d94, 1,000 training graphs
  listed_with: zinc500k/*
  limit: 1000
  common: train.limit_to=first train.norm_statistics=running
  note: The widths behind the published Nested GIN and GNN-AK figures were not released.
  runs: 10
  columns: [zinc]
  methods:
    GIN: {run: experiment=zinc500k/plain, test: [0.468 ± 0.013]}
    Nested GIN: {run: experiment=zinc500k/nested, test: [0.450 ± 0.010]}
    DS-GNN (EGO): {run: experiment=zinc500k/ds policy=ego, test: [0.444 ± 0.006]}
    DSS-GNN (EGO): {run: experiment=zinc500k/dss policy=ego, test: [0.414 ± 0.006]}
    GNN-AK: {run: experiment=zinc500k/gnn_ak, test: [0.413 ± 0.010]}
    GNN-AK-ctx: {run: experiment=zinc500k/gnn_ak_ctx, test: [0.328 ± 0.013]}
    SUN (EGO): {run: experiment=zinc500k/sun policy=ego, test: [0.459 ± 0.010]}

- paper: Luo et al. 2025
  where: Table 2
  second_hand: a machine transcription
  listed_with: zinc500k/*
  columns: [zinc]
  methods:
    GIN+: {run: experiment=zinc500k/gin_plus, test: [0.065 ± 0.004]}
    GCN+: {run: experiment=zinc500k/gcn_plus, test: [0.076 ± 0.009]}
    GatedGCN+: {run: experiment=zinc500k/gated_gcn_plus, test: [0.077 ± 0.005]}

- paper: Southern et al. 2025
  second_hand: a machine transcription
  listed_with: zinc500k/*
  columns: [zinc]
  methods:
    HyMN GIN: {run: experiment=zinc500k/hymn, test: [0.080 ± 0.003]}
