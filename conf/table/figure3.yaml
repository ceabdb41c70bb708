help: Collisions of an untrained Nested GIN on random regular graphs, as a plot
quick_overrides: simulate.sizes=[10,20,40,80] simulate.graphs=10
parts:
  main:
    title: "Figure 3: random regular graphs"
    sweeps:
      - task=simulate
    show: [num_cells, num_equal_to_oracle, cpu_seconds, peak_memory_mb]
