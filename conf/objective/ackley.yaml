# Ackley: a funnel in a rippled plain, in any dimension.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.synthetic.Continuous
landscape: ackley
dim: 5
shift: true
fidelity: {name: epochs, low: 1, high: 27, resumable: false, reports: false}
mislead: 0.25
optimism: 0
noise: 0
eval_time: null
