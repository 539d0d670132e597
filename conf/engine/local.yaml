# Processes on this machine, one a job.
_target_: bolab.engines.local.LocalEngine
