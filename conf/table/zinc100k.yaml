help: DS-GNN and DSS-GNN under four policies on ZINC, within 100k parameters
common: seed=range(10)
# The quick pass turns sharing off, because it would first preprocess the whole data set.
quick_overrides: train.epochs=2 train.limit=8 train.eval_limit=8 engine.share=false seed=0
parts:
  main:
    title: ZINC, 100k parameters
    sweeps:
      - experiment=zinc100k/ds,zinc100k/dss policy=edge_deleted,node_deleted,ego,ego_plus
      - experiment=zinc100k/plain gnn=gcn,gine,pna
