defaults:
  - zinc100k

help: The subgraph GNNs on ZINC, at about 500k parameters
parts:
  main:
    title: ZINC, 500k parameters
    sweeps:
      - experiment=zinc500k/ds,zinc500k/dss,zinc500k/sun policy=ego,ego_plus
      - experiment=zinc500k/nested,zinc500k/id_gnn,zinc500k/sswl,zinc500k/sswl_plus
      - experiment=zinc500k/gnn_ak,zinc500k/gnn_ak_ctx,zinc500k/gnn_ak_plus
      - experiment=zinc500k/subgraphormer aggregation.eigenvectors=0,8
      - experiment=zinc500k/n2
      - experiment=zinc500k/i2
      - experiment=zinc500k/plain gnn=gcn,gine,pna
      - experiment=zinc500k/gin_plus,zinc500k/gcn_plus,zinc500k/gated_gcn_plus
      - experiment=zinc500k/hymn
