# Five tables of materials experiments, with replicates.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.suites.laboratory.Materials
task: Crossed_barrel
noisy: false
data_dir: ${oc.env:BOLAB_DATA,null}
noise: 0
eval_time: null
