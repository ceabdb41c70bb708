help: GIN against Nested GIN on REDDIT-BINARY, which the Nested GNN paper could not fit in memory
common: experiment=ngnn/tu dataset=reddit_binary
quick_overrides: train.epochs=2 train.limit=2 train.eval_limit=2 split.only=0
parts:
  main:
    title: REDDIT-BINARY
    sweeps:
      - policy=none gnn.layers=3
      - policy=ego policy.hops=2 policy.distances=[spd]
      # The authors' two models also differ in their MLP, so each is also run with the other's.
      - policy=none gnn.layers=3 gnn.mlp=[linear,norm,relu,linear] gnn.after=[norm,relu]
      - policy=ego policy.hops=2 policy.distances=[spd] gnn.mlp=[linear,relu,linear] gnn.after=[relu,norm]
      # Degrees are the only input, so one plain layer reaches two hops, as the ego networks do.
      - policy=none gnn.layers=1,2 gnn.mlp=[linear,norm,relu,linear] gnn.after=[norm,relu]
      # Two ways to give a subgraph model the reach of the plain one.
      - policy=ego policy.hops=1 policy.distances=[spd] aggregation.outer_layers=3
      - policy=central aggregation=hymn policy.distances=[] policy.copies=1 gnn.layers=3
