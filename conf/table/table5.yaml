help: Nested GIN and its ensemble against GIN and GCN on molhiv and molpcba, with epoch times
common: experiment=ngnn/molhiv,ngnn/molpcba
# The quick pass turns sharing off, because it would first preprocess the whole data set.
quick_overrides: train.epochs=2 train.limit=8 train.eval_limit=8 train.ensemble_every=1 engine.share=false seed=0
parts:
  main:
    title: "Table 5: OGB"
    sweeps:
      - policy=ego gnn=gine seed=range(10)
      - policy=none gnn=gine,gcn seed=range(10)
  timing:
    title: >-
      Seconds per epoch of GIN and Nested GIN. Published, on an RTX 2080 Super:
      54 and 183 on molhiv, 600 and 1,200 on molpcba
    sweeps:
      - policy=none,ego train.epochs=3 train.ensemble_every=null budget=timing
