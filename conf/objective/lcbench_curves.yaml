# LCBench: 2,000 measured learning curves of MLPs on one data set.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.suites.curves.Curves
metric: cross_entropy  # or balanced_accuracy
data_dir: ${oc.env:BOLAB_DATA,null}
fidelity: {reports: false, resumable: true}
mislead: 0
optimism: 0
noise: 0
eval_time: null
