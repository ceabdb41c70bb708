# @package _global_
# The defaults for an edge list. Labels are often few, and a score on a handful of validation nodes
# can be perfect after one epoch, long before the model has learned.
train:
  select: valid_loss
