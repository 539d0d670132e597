# Measured errors of the DeepAR forecaster: about 230 settings on each of 11 data sets.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.suites.families.Family
family: deepar
task: electricity
data_dir: ${oc.env:BOLAB_DATA,null}
noise: 0
eval_time: null
