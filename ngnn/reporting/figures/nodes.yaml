# Counting at each node (test MAE in standard deviations), and the citation networks.

- paper: Chen et al. 2026
  where: Table 3 (baselines)
  listed_with: node_counting/*
  note: The published NGNN is given the root's mark again in every layer, and ours only in its input.
  columns:
    - node_counting/3-cycle
    - node_counting/4-cycle
    - node_counting/5-cycle
    - node_counting/6-cycle
    - node_counting/tailed_triangle
    - node_counting/chordal_cycle
    - node_counting/4-path
    - node_counting/triangle_rectangle
  methods:
    Nested GGNN (EGO+):
      run: experiment=node_counting/nested
      test: [0.0003, 0.0013, 0.0402, 0.0439, 0.1044, 0.0392, 0.0244, 0.0729]
    GNN-AK+: {test: [0.0004, 0.0041, 0.0133, 0.0238, 0.0043, 0.0112, 0.0075, 0.1311]}
    I²-GNN:
      run: experiment=node_counting/i2
      test: [0.0003, 0.0016, 0.0028, 0.0082, 0.0011, 0.0010, 0.0041, 0.0013]
    N²-GNN: {test: [0.0002, 0.0024, 0.0039, 0.0075, 0.0025, 0.0019, 0.0042, 0.0055]}

- paper: Kipf & Welling 2017
  where: Table 2
  second_hand: others' quotations
  listed_with: planetoid/*
  percent: true
  columns: [cora, citeseer]
  methods:
    GCN: {run: experiment=planetoid/gcn gnn.width=16, test: [81.5, 70.3]}
