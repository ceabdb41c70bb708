# Test average precision on Peptides-func.

- source: the Subgraphormer paper, machine-transcribed
  listed_with: peptides/*
  runs: 3
  note: Subgraphormer's settings were searched, and the winners were not released.
  columns: [peptides_func]
  methods:
    Subgraphormer: {run: experiment=peptides/subgraphormer, test: [0.6415 ± 0.0052]}
    Subgraphormer+PE:
      run: experiment=peptides/subgraphormer aggregation.eigenvectors=8
      test: [0.6373 ± 0.0110]

- source: Can Classic GNNs Be Strong Baselines for Graph-level Tasks?, Table 3, machine-transcribed
  listed_with: peptides/*
  columns: [peptides_func]
  methods:
    GIN+: {run: experiment=peptides/gin_plus, test: [0.7059 ± 0.0089]}
    GCN+: {run: experiment=peptides/gcn_plus, test: [0.7261 ± 0.0067]}
    GatedGCN+: {run: experiment=peptides/gated_gcn_plus, test: [0.7006 ± 0.0033]}
    GCN: {test: [0.6860 ± 0.0050]}
    GIN: {test: [0.6621 ± 0.0067]}
    GatedGCN: {test: [0.6765 ± 0.0047]}
    GRIT: {test: [0.6988 ± 0.0082]}

- source: Balancing Efficiency and Expressiveness, machine-transcribed
  listed_with: peptides/*
  columns: [peptides_func]
  methods:
    HyMN GIN: {run: experiment=peptides/hymn, test: [0.6857 ± 0.0055]}
    HyMN GCN: {run: experiment=peptides/hymn_gcn, test: [0.6948 ± 0.0052]}
