defaults:
  - table3

help: Nested k-GNNs on QM9 with and without distance encoding
parts:
  main:
    title: "Table 6: distance encoding on QM9"
    sweeps:
      - policy=none
      - policy=ego policy.distances=[],[spd,resistance]
