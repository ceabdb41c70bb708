common: dataset=csl split.folds=2 train.epochs=1 gnn.width=8 policy=none
quick_overrides: split.only=0
parts:
  main:
    title: Tiny
    sweeps:
      - gnn=gin,gcn gnn.layers=1,2
    search: [gnn.layers]
