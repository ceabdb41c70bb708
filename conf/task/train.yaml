# @package _global_
# Cross-validate a model, or train it on the data set's own split.
task: train
reads:
  [
    experiment, dataset, split, policy, gnn, aggregation, encoder, engine,
    train, loss, optimizer, schedule, seed, precision, budget, output_dir, wandb,
  ]
