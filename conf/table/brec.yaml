help: BREC's paired test of seven trained models, with ten seeds
quick_overrides: brec.pairs=0 train.epochs=1 gnn.layers=2
parts:
  main:
    title: "BREC: pairs that trained models separate, of 400"
    sweeps:
      - >-
        experiment=brec/ds,brec/dss,brec/sun,brec/gnn_ak_plus,brec/sswl_plus,brec/ds_edge_deleted,brec/second_order
        seed=range(100,1100,100)
    show:
      [
        run.total, separated.basic, separated.regular, separated.strongly_regular,
        separated.extension, separated.cfi, separated.4_vertex_condition,
        separated.distance_regular, separated.total, reliability_failures,
      ]
