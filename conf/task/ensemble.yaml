# @package _global_
# Score the ensemble of a finished run's checkpoints.
task: ensemble
reads: [checkpoint, predict.members, predict.trust, dataset.path, output_dir]
