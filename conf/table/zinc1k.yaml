defaults:
  - zinc100k

help: The 500k models on 1,000 ZINC graphs, a cheap check against the SUN authors' logs
common: train.limit=1000 train.limit_to=first train.norm_statistics=running seed=range(10)
parts:
  main:
    title: ZINC, 1,000 training graphs
    sweeps:
      - experiment=zinc500k/plain,zinc500k/nested,zinc500k/gnn_ak,zinc500k/gnn_ak_ctx
      - experiment=zinc500k/ds,zinc500k/dss,zinc500k/sun
