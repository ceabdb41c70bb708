help: SEAL beside common neighbours and Adamic-Adar on eight networks
common: experiment=link/seal
quick_overrides: train.epochs=2 train.limit=8 train.eval_limit=8 split.only=0 dataset.hops=1
parts:
  main:
    title: Link prediction
    sweeps:
      - dataset=usair,ns,celegans,power,router
  short:
    title: Link prediction, in 15 epochs at ten times the learning rate
    sweeps:
      - dataset=ns,power,usair,celegans,router split.folds=5 train.epochs=15 train.lr=1e-3 budget=short
  large:
    title: Link prediction, the three larger networks
    sweeps:
      - dataset=pb,yeast,ecoli
