# The textbook example: maximise -12 (log10 lr + 2)^2 + 5.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.synthetic.LearningRate
shift: false
fidelity: {name: epochs, low: 1, high: 27, resumable: false, reports: false}
mislead: 0.25
optimism: 0
noise: 0
eval_time: null
