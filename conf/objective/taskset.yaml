# TaskSet: 1,000 measured learning curves of recurrent networks on each of eight tasks.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.suites.laboratory.TaskSet
task: patch32_GRU128_bs128
data_dir: ${oc.env:BOLAB_DATA,null}
fidelity: {reports: true, resumable: true}
mislead: 0
optimism: 0
noise: 0
eval_time: null
