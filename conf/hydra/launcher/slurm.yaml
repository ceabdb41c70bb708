# The submitit launcher. A job that is pre-empted or runs out of time is put back in the queue.
defaults:
  - submitit_slurm

timeout_min: 1440
max_num_timeout: 20
cpus_per_task: 4
mem_gb: 16
# Where Slurm does not confine a job to its cores, each library would use the whole node.
setup:
  - export OMP_NUM_THREADS=${hydra.launcher.cpus_per_task}
  - export NUMBA_NUM_THREADS=${hydra.launcher.cpus_per_task}
