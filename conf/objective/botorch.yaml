# Any of BoTorch's test functions by name, those with several goals or with constraints too.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.synthetic.Continuous
task: Rastrigin
dim: null  # the function's own
goals: null  # likewise
shift: true
fidelity: {name: epochs, low: 1, high: 27, resumable: false}
mislead: 0.25
optimism: 0
noise: 0
eval_time: null
