# Processes on this machine, one a job.
_target_: bolab.study.local.LocalEngine
