# @package _global_
# Apply the models of finished runs to new graphs.
task: predict
reads: [checkpoint, dataset, predict, output_dir]
