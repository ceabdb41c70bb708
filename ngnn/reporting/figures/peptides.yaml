# Test average precision on Peptides-func, in percent.

- paper: Bar-Shalom et al. 2024
  second_hand: a machine transcription
  listed_with: peptides/*
  runs: 3
  note: Subgraphormer's settings were searched, and the winners were not released.
  percent: true
  columns: [peptides_func]
  methods:
    Subgraphormer: {run: experiment=peptides/subgraphormer, test: [64.15 ± 0.52]}
    Subgraphormer+PE:
      run: experiment=peptides/subgraphormer aggregation.eigenvectors=8
      test: [63.73 ± 1.10]

- paper: Luo et al. 2025
  where: Table 3
  second_hand: a machine transcription
  listed_with: peptides/*
  percent: true
  columns: [peptides_func]
  methods:
    GIN+: {run: experiment=peptides/gin_plus, test: [70.59 ± 0.89]}
    GCN+: {run: experiment=peptides/gcn_plus, test: [72.61 ± 0.67]}
    GatedGCN+: {run: experiment=peptides/gated_gcn_plus, test: [70.06 ± 0.33]}
    GCN: {test: [68.60 ± 0.50]}
    GIN: {test: [66.21 ± 0.67]}
    GatedGCN: {test: [67.65 ± 0.47]}
    GRIT: {test: [69.88 ± 0.82]}

- paper: Southern et al. 2025
  second_hand: a machine transcription
  listed_with: peptides/*
  percent: true
  columns: [peptides_func]
  methods:
    HyMN GIN: {run: experiment=peptides/hymn, test: [68.57 ± 0.55]}
    HyMN GCN: {run: experiment=peptides/hymn_gcn, test: [69.48 ± 0.52]}
