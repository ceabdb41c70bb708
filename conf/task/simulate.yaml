# @package _global_
# Figure 3 of the Nested GNN paper: an untrained network on random regular graphs.
task: simulate
reads: [simulate, seed, budget, output_dir]
