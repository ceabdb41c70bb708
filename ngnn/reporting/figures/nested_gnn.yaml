# Zhang & Li, "Nested Graph Neural Networks", NeurIPS 2021. Figures are as printed.

- paper: Zhang & Li 2021
  where: Table 2
  listed_with: ngnn/exp
  runs: 10
  percent: true
  columns: [exp]
  methods:
    Nested GIN: {run: experiment=ngnn/exp, test: [99.9 ± 0.26]}

- paper: Zhang & Li 2021
  where: Table 2 (quoting Abboud et al.)
  listed_with: ngnn/exp
  percent: true
  columns: [exp]
  methods:
    GCN-RNI: {test: [98.0 ± 1.85]}
    PPGN: {test: [50.0 ± 0.00]}
    1-2-3-GNN: {test: [50.0 ± 0.00]}
    3-GCN: {test: [99.7 ± 0.004]}

- paper: Zhang & Li 2021
  where: Table 4
  listed_with: ngnn/tu
  common: experiment=ngnn/tu policy=none
  searched: {gnn.layers: [2, 3, 4, 5]}
  runs: 10
  percent: true
  note: The paper describes a choice per fold, but its code chooses by the pooled rule.
  columns: [mutag, proteins, ptc_mr, enzymes, dd]
  methods:
    GCN:
      run: gnn=gcn
      test: [73.4 ± 10.8, 71.7 ± 4.7, 56.4 ± 7.1, 27.3 ± 5.5, 71.6 ± 2.8]
    GraphSAGE:
      run: gnn=sage
      test: [74.0 ± 8.8, 71.2 ± 5.2, 57.0 ± 5.5, 30.7 ± 6.3, 71.6 ± 3.0]
    GIN:
      run: gnn=gin
      test: [84.5 ± 8.9, 70.6 ± 4.3, 51.2 ± 9.2, 38.3 ± 6.4, 70.5 ± 3.9]
    GAT:
      run: gnn=gat
      test: [73.9 ± 10.7, 72.0 ± 3.3, 57.0 ± 7.3, 30.2 ± 4.2, 71.0 ± 4.4]

- paper: Zhang & Li 2021
  where: Table 4
  listed_with: ngnn/tu
  common: experiment=ngnn/tu
  searched: {policy.hops: [2, 3, 4, 5]}
  runs: 10
  percent: true
  note: The paper describes a choice per fold, but its code chooses by the pooled rule.
  columns: [mutag, proteins, ptc_mr, enzymes, dd]
  methods:
    Nested GCN:
      run: gnn=gcn
      test: [82.9 ± 11.1, 73.3 ± 4.0, 57.3 ± 7.7, 31.2 ± 6.7, 76.3 ± 3.8]
    Nested GraphSAGE:
      run: gnn=sage
      test: [83.9 ± 10.7, 74.2 ± 3.7, 57.0 ± 5.9, 30.7 ± 6.3, 77.4 ± 4.2]
    Nested GIN:
      run: gnn=gin
      test: [87.9 ± 8.2, 73.9 ± 5.1, 54.1 ± 7.7, 29.0 ± 8.0, 77.8 ± 3.9]
    Nested GAT:
      run: gnn=gat
      test: [81.9 ± 10.2, 73.7 ± 4.8, 56.7 ± 8.1, 29.5 ± 5.7, 76.0 ± 4.4]

- paper: Zhang & Li 2021
  where: Tables 3 and 6
  listed_with: ngnn/qm9
  common: experiment=ngnn/qm9
  runs: 1
  columns: &qm9 [qm9/mu, qm9/alpha, qm9/homo, qm9/lumo, qm9/gap, qm9/r2, qm9/zpve, qm9/u0, qm9/u, qm9/h, qm9/g, qm9/cv]
  methods:
    Nested 1-GNN:
      run: gnn=k1
      test: [0.428, 0.29, 0.00265, 0.00297, 0.0038, 20.5, 0.00020, 0.295, 0.361, 0.305, 0.489, 0.174]
    Nested 1-2-GNN:
      run: gnn=k12
      test: [0.437, 0.278, 0.00275, 0.00271, 0.0039, 20.4, 0.00017, 0.252, 0.265, 0.241, 0.272, 0.0891]
    Nested 1-3-GNN:
      run: gnn=k13
      test: [0.436, 0.261, 0.00265, 0.00269, 0.0039, 20.2, 0.00017, 0.291, 0.278, 0.267, 0.287, 0.0879]
    Nested 1-2-3-GNN:
      run: gnn=k123
      test: [0.433, 0.265, 0.00279, 0.00276, 0.0039, 20.1, 0.00015, 0.205, 0.200, 0.249, 0.253, 0.0811]

- paper: Zhang & Li 2021
  where: Table 6
  listed_with: ngnn/qm9
  common: experiment=ngnn/qm9 policy.distances=[]
  variant: policy.distances=[]
  runs: 1
  columns: *qm9
  methods:
    Nested 1-GNN:
      run: gnn=k1
      test: [0.466, 0.38, 0.00292, 0.00294, 0.0042, 24.0, 0.00040, 1.09, 1.76, 1.04, 1.19, 0.111]
    Nested 1-2-GNN:
      run: gnn=k12
      test: [0.454, 0.308, 0.00280, 0.00278, 0.0041, 23.3, 0.00029, 0.349, 0.281, 0.395, 0.307, 0.0945]
    Nested 1-3-GNN:
      run: gnn=k13
      test: [0.448, 0.298, 0.00276, 0.00276, 0.0040, 22.0, 0.00025, 0.410, 0.396, 0.370, 0.422, 0.0936]
    Nested 1-2-3-GNN:
      run: gnn=k123
      test: [0.449, 0.306, 0.00282, 0.00286, 0.0041, 22.0, 0.00023, 0.220, 0.218, 0.268, 0.205, 0.0975]

- paper: Zhang & Li 2021
  where: Table 3 (baselines)
  listed_with: ngnn/qm9
  note: >-
    The published plain k-GNN figures appear to be quoted from Morris et al., with other inputs
    and another split, so they stand apart from ours.
  columns: *qm9
  methods:
    1-GNN:
      test: [0.493, 0.78, 0.00321, 0.00355, 0.0049, 34.1, 0.00124, 2.32, 2.08, 2.23, 1.94, 0.27]
    1-2-GNN:
      test: [0.493, 0.27, 0.00331, 0.00350, 0.0047, 21.5, 0.00018, 0.0357, 0.107, 0.070, 0.140, 0.0989]
    1-3-GNN:
      test: [0.473, 0.46, 0.00328, 0.00354, 0.0046, 25.8, 0.00064, 0.6855, 0.686, 0.794, 0.587, 0.158]
    1-2-3-GNN:
      test: [0.476, 0.27, 0.00337, 0.00351, 0.0048, 22.9, 0.00019, 0.0427, 0.111, 0.0419, 0.0469, 0.0944]
    DTNN:
      test: [0.244, 0.95, 0.00388, 0.00512, 0.0112, 17.0, 0.00172, 2.43, 2.43, 2.43, 2.43, 0.27]
    MPNN:
      test: [0.358, 0.89, 0.00541, 0.00623, 0.0066, 28.5, 0.00216, 2.05, 2.00, 2.02, 2.02, 0.42]
    Deep LRP:
      test: [0.364, 0.298, 0.00254, 0.00277, 0.00353, 19.3, 0.00055, 0.413, 0.413, 0.413, 0.413, 0.129]

- paper: Zhang & Li 2021
  where: Table 5
  listed_with: ngnn/molhiv
  runs: 10
  percent: true
  columns: [molhiv]
  methods:
    Nested GIN*: {run: experiment=ngnn/molhiv, test: [78.34 ± 1.86], valid: [83.17 ± 1.99]}

- paper: Zhang & Li 2021
  where: Table 5
  listed_with: ngnn/molhiv
  runs: 10
  ensemble: true
  percent: true
  columns: [molhiv]
  methods:
    Nested GIN*: {run: experiment=ngnn/molhiv, test: [79.86 ± 1.05], valid: [80.80 ± 2.78]}

- paper: Zhang & Li 2021
  where: Table 5 (quoting the OGB leaderboard)
  listed_with: ngnn/molhiv
  runs: 10
  percent: true
  columns: [molhiv]
  methods:
    GIN*:
      run: experiment=ngnn/molhiv policy=none
      test: [77.07 ± 1.49]
      valid: [84.79 ± 0.68]
    GCN*:
      run: experiment=ngnn/molhiv policy=none gnn=gcn
      test: [75.99 ± 1.19]
      valid: [83.84 ± 0.91]

- paper: Zhang & Li 2021
  where: Table 5 (quoting the OGB leaderboard)
  listed_with: ngnn/molhiv
  percent: true
  columns: [molhiv]
  methods:
    Deep LRP: {test: [77.19 ± 1.40], valid: [82.09 ± 1.16]}
    HIMP: {test: [78.80 ± 0.82]}
    PNA: {test: [79.05 ± 1.32], valid: [85.19 ± 0.99]}
    DGN: {test: [79.70 ± 0.97], valid: [84.70 ± 0.47]}
    PHC-GNN: {test: [79.34 ± 1.16], valid: [82.17 ± 0.89]}

- paper: Zhang & Li 2021
  where: Table 5
  listed_with: ngnn/molpcba
  runs: 10
  percent: true
  columns: [molpcba]
  methods:
    Nested GIN*: {run: experiment=ngnn/molpcba, test: [28.32 ± 0.41], valid: [29.15 ± 0.35]}

- paper: Zhang & Li 2021
  where: Table 5
  listed_with: ngnn/molpcba
  runs: 10
  ensemble: true
  percent: true
  columns: [molpcba]
  methods:
    Nested GIN*: {run: experiment=ngnn/molpcba, test: [30.07 ± 0.37], valid: [30.59 ± 0.56]}

- paper: Zhang & Li 2021
  where: Table 5 (quoting the OGB leaderboard)
  listed_with: ngnn/molpcba
  runs: 10
  percent: true
  columns: [molpcba]
  methods:
    GIN*:
      run: experiment=ngnn/molpcba policy=none
      test: [27.03 ± 0.23]
      valid: [27.98 ± 0.25]
    GCN*:
      run: experiment=ngnn/molpcba policy=none gnn=gcn
      test: [24.24 ± 0.34]
      valid: [24.95 ± 0.42]

- paper: Zhang & Li 2021
  where: Table 5 (quoting the OGB leaderboard)
  listed_with: ngnn/molpcba
  percent: true
  columns: [molpcba]
  methods:
    DeeperGCN*: {test: [27.81 ± 0.38], valid: [29.20 ± 0.25]}
    GINE*: {test: [29.17 ± 0.15], valid: [30.65 ± 0.30]}
    PHC-GNN: {test: [29.47 ± 0.26], valid: [30.68 ± 0.25]}
