help: 5%, 20% and 50% of each bag against all of it, on CSL and MUTAG
common: policy=node_deleted,ego_plus policy.sample=0.05,0.2,0.5,1
quick_overrides: train.epochs=2 train.limit=4 train.eval_limit=2 split.only=0
parts:
  main:
    title: Sampled bags
    sweeps:
      - experiment=csl/ds,csl/dss
      - experiment=tu/ds,tu/dss dataset=mutag
  timing:
    title: Seconds per epoch with sampled bags
    sweeps:
      - experiment=csl/ds,csl/dss train.epochs=10 split.only=0 budget=timing
      - experiment=tu/ds,tu/dss dataset=mutag train.epochs=10 split.only=0 budget=timing
