help: GIN against Nested GIN on two data sets that need no download
publish: false
common: split.folds=5 gnn.width=32 train.lr=0.01 schedule=cosine
quick_overrides: train.epochs=2 split.only=0
parts:
  main:
    title: GIN against Nested GIN
    sweeps:
      # No plain GNN tells these graphs apart, and ego networks need four hops to do so.
      - dataset=csl policy=none,ego policy.hops=4 train.epochs=20 train.batch_size=16
      - >-
        dataset=chembl preset=none dataset.baseline=false policy=none,ego
        train.epochs=12 train.batch_size=64
