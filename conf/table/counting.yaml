help: Counting at each node, where Nested GNN fails at long cycles and I²-GNN does not
common: experiment=node_counting/nested,node_counting/i2
quick_overrides: train.epochs=2 train.limit=64 train.eval_limit=64 engine.share=false
parts:
  cycles:
    title: Cycles through each node
    sweeps:
      - dataset.targets=[3-cycle],[4-cycle],[5-cycle],[6-cycle]
  short:
    title: Cycles through each node, in 60 epochs of small batches, scored on 5,000 nodes
    sweeps:
      - >-
        dataset.targets=[6-cycle],[4-cycle],[3-cycle] train.epochs=60 train.batch_size=8
        train.lr=0.002 schedule=cosine train.eval_limit=5000 budget=short
  graphlets:
    title: Other patterns at each node
    sweeps:
      - dataset.targets=[tailed_triangle],[chordal_cycle],[4-clique],[4-path],[triangle_rectangle]
