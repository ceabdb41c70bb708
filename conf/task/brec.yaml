# @package _global_
# BREC's paired test, with the settings of its template.
defaults:
  - override /dataset: brec
  - override /schedule: plateau

task: brec
reads:
  [
    experiment, dataset, policy, gnn, aggregation, encoder, engine, brec, optimizer, schedule,
    train.epochs, train.batch_size, train.lr, train.norm_statistics,
    seed, precision, budget, output_dir,
  ]
encoder:
  degrees: false
train:
  epochs: 20
  batch_size: 16
  lr: 1.0e-4
optimizer:
  weight_decay: 1.0e-4
schedule:
  monitor: train_loss
  factor: 0.1
  patience: 10
