# Floats beside categoricals that move the optimum and add a handicap.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.synthetic.Mixed
landscape: hartmann
dim: 3
categories: 3
choices: 4
fidelity: {name: epochs, low: 1, high: 27, resumable: false, reports: false}
mislead: 0.25
optimism: 0
noise: 0
eval_time: null
