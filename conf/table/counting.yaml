help: Counting at each node, where Nested GNN fails at long cycles and I²-GNN does not
common: experiment=node_counting/nested,node_counting/i2
quick_overrides: train.epochs=2 train.limit=64 train.eval_limit=64 engine.share=false
parts:
  cycles:
    title: Cycles through each node
    sweeps:
      - dataset.targets=[3-cycle],[4-cycle],[5-cycle],[6-cycle]
  graphlets:
    title: Other patterns at each node
    sweeps:
      - dataset.targets=[tailed_triangle],[chordal_cycle],[4-clique],[4-path],[triangle_rectangle]
