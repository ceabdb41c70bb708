help: Plain against nested k-GNNs on the 12 targets of QM9
common: >-
  experiment=ngnn/qm9 gnn=k1,k12,k13,k123
  dataset.targets=[mu],[alpha],[homo],[lumo],[gap],[r2],[zpve],[u0],[u],[h],[g],[cv]
# The quick pass turns sharing off, because it would first preprocess the whole data set.
quick_overrides: train.epochs=2 train.limit=8 train.eval_limit=4 engine.share=false dataset.targets=[mu]
parts:
  main:
    title: "Table 3: QM9"
    sweeps:
      - policy=none,ego
