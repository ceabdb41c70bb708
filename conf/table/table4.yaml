help: Plain against nested GNNs on five TU data sets, with an ablation
common: experiment=ngnn/tu dataset=dd,mutag,proteins,ptc_mr,enzymes
quick_overrides: train.epochs=2 train.limit=8 train.eval_limit=8 split.only=0 seed=0
parts:
  main:
    title: "Table 4: TU data sets"
    # The recipe gives a nested model one layer more than it has hops.
    sweeps:
      - policy=none gnn=gcn,sage,gin,gat gnn.layers=2,3,4,5
      - policy=ego gnn=gcn,sage,gin,gat policy.hops=2,3,4,5
      # MUTAG's 188 graphs train in seconds, and the mean varies by several points between seeds.
      - policy=none gnn=gin gnn.layers=2,3,4,5 dataset=mutag seed=1,2,3,4
      - policy=ego gnn=gin policy.hops=2,3,4,5 dataset=mutag seed=1,2,3,4
    search: [gnn.layers, policy.hops]
    rule: both
  # The paper's Nested GIN also has more layers, another MLP and more inputs than its GIN.
  ablation:
    title: "Table 4, ablation: GIN at matched depth, MLP and inputs"
    sweeps:
      - policy=none gnn=gin gnn.mlp=[linear,norm,relu,linear] gnn.after=[norm,relu] gnn.layers=3,4,5,6
      - policy=ego gnn=gin policy.distances=[] policy.hops=2,3,4,5
      - policy=ego gnn=gin policy.hops=2,3,4,5
      - >-
        policy=none gnn=gin gnn.mlp=[linear,norm,relu,linear] gnn.after=[norm,relu] gnn.layers=3,4,5,6
        dataset=mutag seed=1,2,3,4
      - policy=ego gnn=gin policy.distances=[] policy.hops=2,3,4,5 dataset=mutag seed=1,2,3,4
      - policy=ego gnn=gin policy.hops=2,3,4,5 dataset=mutag seed=1,2,3,4
    search: [gnn.layers, policy.hops]
