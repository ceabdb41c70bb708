help: Nested GIN, GIN, PPGN and 1-2-3-GNN on EXP
common: experiment=ngnn/exp
quick_overrides: train.epochs=2 train.limit=20 train.eval_limit=10 split.only=0
parts:
  main:
    title: "Table 2: EXP"
    sweeps:
      - policy=ego gnn=gin
      - policy=none gnn=gin,ppgn,k123
