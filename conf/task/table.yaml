# @package _global_
# Run and report a table of conf/table. Other overrides are passed on to its jobs.
task: table
reads: [table]
