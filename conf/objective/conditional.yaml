# A choice of branch, each with parameters of its own.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.synthetic.Conditional
landscape: levy
dim: 3
choices: 3
fidelity: {name: epochs, low: 1, high: 27, resumable: false, reports: false}
mislead: 0.25
optimism: 0
noise: 0
eval_time: null
