# Test average precision on Peptides-func.

- source: Can Classic GNNs Be Strong Baselines for Graph-level Tasks?, Table 3, machine-transcribed
  listed_with: peptides/*
  columns: [peptides_func]
  methods:
    GCN: {test: [0.6860 ± 0.0050]}
    GIN: {test: [0.6621 ± 0.0067]}
    GatedGCN: {test: [0.6765 ± 0.0047]}
    GRIT: {test: [0.6988 ± 0.0082]}
