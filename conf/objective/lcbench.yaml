# YAHPO lcbench: predicted learning curves of MLPs on 34 data sets.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.suites.yahpo.Yahpo
scenario: lcbench
task: 167168
data_dir: ${oc.env:BOLAB_DATA,null}
fidelity: {reports: false, resumable: true}
mislead: 0
optimism: 0
noise: 0
eval_time: null
