help: DS-GNN and DSS-GNN under four policies on CSL
quick_overrides: train.epochs=2 train.limit=4 train.eval_limit=2 split.only=0
parts:
  main:
    title: CSL
    sweeps:
      - experiment=csl/ds,csl/dss policy=node_deleted,ego,ego_plus,edge_deleted
