# Dask workers as Slurm jobs, through dask-jobqueue; jobs=N asks for N of them.
defaults:
  - dask
  - _self_

cluster:
  _target_: dask_jobqueue.SLURMCluster
  queue: null
  account: null
  interface: null  # the network that the nodes reach this machine on, as in ib0
  cores: 1
  processes: 1
  memory: 4GB
  walltime: "04:00:00"
  scheduler_options: {dashboard: false, dashboard_address: "127.0.0.1:0"}
