help: A plain GCN on the public splits of Cora and CiteSeer
common: experiment=planetoid/gcn seed=range(5)
quick_overrides: train.epochs=2
parts:
  main:
    title: Cora and CiteSeer, public split
    sweeps:
      - dataset=cora,citeseer
