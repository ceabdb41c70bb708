# @package _global_
# Score the ensemble of a finished run's checkpoints.
task: ensemble
reads: [
  checkpoint, predict.members, predict.trust, dataset.path, dataset.nodes, engine.memory_gb,
  output_dir,
]
