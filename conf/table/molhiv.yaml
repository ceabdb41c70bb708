defaults:
  - zinc100k

help: The subgraph GNNs and the tuned plain GNNs on molhiv
parts:
  main:
    title: molhiv
    sweeps:
      - experiment=molhiv/ds,molhiv/dss,molhiv/sun,molhiv/gnn_ak_plus
      - experiment=molhiv/subgraphormer aggregation.eigenvectors=0,8
      - experiment=molhiv/i2
      - experiment=molhiv/plain gnn=gcn,gine
      - experiment=molhiv/gin_plus,molhiv/gcn_plus,molhiv/gated_gcn_plus
      - experiment=molhiv/hymn
