help: What exact colour refinements tell apart in CSL, SR25, EXP, graph8c and BREC
common: task=distinguish
quick_overrides: distinguish.limit=12
parts:
  classes:
    title: Classes found by exact colour refinement
    sweeps:
      - dataset=csl,sr25,graph8c,exp policy=none gnn=gin,ppgn
      - dataset=csl,sr25,graph8c,exp policy=ego,ego_plus policy.hops=1,2,3,4 aggregation=ds
      - dataset=csl,sr25,graph8c,exp policy=node_deleted,edge_deleted aggregation=ds,dss
      - dataset=csl,sr25,graph8c,exp policy=node_marked aggregation=ds,dss,sun
      - dataset=csl,sr25,graph8c,exp aggregation=sswl_plus
      - dataset=csl,sr25,graph8c,exp policy=ego policy.hops=1 policy.distances=[resistance]
      - dataset=csl,sr25,graph8c,exp policy=ego policy.hops=1 gnn=ppgn
      - dataset=csl,sr25,graph8c,exp policy=node_marked policy.order=2 aggregation=ds
    show: [refinement, dataset.num_graphs, num_classes, num_colliding_pairs, separated.total]
  brec:
    title: "BREC: pairs that exact colour refinement separates, of 400"
    sweeps:
      - dataset=brec policy=none gnn=gin,ppgn
      - dataset=brec policy=ego_plus policy.hops=6 aggregation=ds,dss,sun
      - dataset=brec policy=ego policy.hops=6 aggregation=gnn_ak_plus aggregation.inner_layers=2
      - dataset=brec policy=node_deleted,edge_deleted aggregation=ds
      - dataset=brec policy=node_marked aggregation=ds,sun
      - dataset=brec aggregation=sswl_plus
      - dataset=brec policy=node_marked policy.order=2 aggregation=ds
    show:
      [
        refinement, separated.basic, separated.regular, separated.strongly_regular,
        separated.extension, separated.cfi, separated.4_vertex_condition,
        separated.distance_regular, separated.total,
      ]
