help: Which policies tell the 15 strongly regular graphs of SR25 apart
common: experiment=sr25/ds
quick_overrides: train.epochs=2
parts:
  main:
    title: SR25
    sweeps:
      - policy=edge_deleted,node_deleted,node_marked,ego_plus
      - policy=ego policy.distances=[],[resistance]
      - policy=node_marked aggregation=dss,sun
      - policy=none aggregation=nested
