defaults:
  - zinc100k

help: The subgraph GNNs and the tuned plain GNNs on Peptides-func
common: seed=range(4)
parts:
  main:
    title: Peptides-func, 500k parameters
    sweeps:
      - experiment=peptides/subgraphormer aggregation.eigenvectors=0,8
      - experiment=peptides/gin_plus,peptides/gcn_plus,peptides/gated_gcn_plus
      - experiment=peptides/hymn,peptides/hymn_gcn
