# @package _global_
# Gather the records of runs into a leaderboard.
task: report
reads: [report]
