# @package _global_
task: probe.task
reads: [seed, optimizer, output_dir, budget]
