# Dask: a cluster on this machine's loopback, or a running scheduler at engine.address.
_target_: bolab.engines.dask.DaskEngine
_recursive_: false
address: null  # as in tcp://scheduler:8786
cluster: null  # any Dask cluster, by _target_
