# Counting (test MAE of targets divided by their standard deviation), EXP and SR25.

- paper: Zhao et al. 2022
  where: Table 1
  listed_with: counting/*
  columns: &counts [counting/triangle, counting/tailed_triangle, counting/star, counting/4-cycle]
  methods:
    GIN: {test: [0.3569, 0.2373, 0.0224, 0.2185]}
    GNN-AK+: {run: experiment=counting/gnn_ak_plus, test: [0.0123, 0.0112, 0.0150, 0.0126]}
    PPGN: {test: [0.0089, 0.0096, 0.0148, 0.0090]}

- paper: Zhang et al. 2023
  where: recomputed from the logs of subgraph23/SWL at 68ac2fe, last epoch
  listed_with: counting/*
  runs: 5
  columns: *counts
  methods:
    GNN-SSWL+:
      run: experiment=counting/sswl_plus
      test: [0.0063 ± 0.0004, 0.0066 ± 0.0005, 0.0078 ± 0.0003, 0.0078 ± 0.0003]

- paper: Frasca et al. 2022
  where: recomputed from the learning curves of beabevi/SUN at bc12d94
  listed_with: counting/*
  runs: 3
  columns: [counting/4-cycle]
  methods:
    Nested GIN (EGO): {test: [0.1349 ± 0.0047]}
    Nested GIN (EGO+): {test: [0.0645 ± 0.0007]}
    DS-GNN (EGO): {test: [0.1177 ± 0.0006]}
    DS-GNN (EGO+): {test: [0.0629 ± 0.0017]}
    DSS-GNN (EGO): {test: [0.1157 ± 0.0003]}
    DSS-GNN (EGO+): {test: [0.0556 ± 0.0006]}
    GNN-AK (EGO): {test: [0.0725 ± 0.0006]}
    GNN-AK (EGO+): {test: [0.0196 ± 0.0003]}
    GNN-AK-ctx (EGO): {test: [0.0669 ± 0.0003]}
    GNN-AK-ctx (EGO+): {test: [0.0182 ± 0.0013]}
    SUN (EGO): {run: experiment=counting/sun policy=ego, test: [0.0187 ± 0.0024]}
    SUN (EGO+): {run: experiment=counting/sun policy=ego_plus, test: [0.0105 ± 0.0003]}

- paper: Zhao et al. 2022
  where: Table 1
  listed_with: "*"
  percent: true
  note: The figures of From Stars to Subgraphs on EXP and SR25 are training accuracies.
  columns: [exp, sr25]
  methods:
    GIN: {test: [50, 6.67]}
    PPGN: {test: [100, 6.67]}
    GNN-AK+: {test: [100, 6.67]}
    PPGN-AK+: {test: [100, 100]}
