# A test function with one difficulty of real tuning, of which no optimiser is told.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.awkward.Awkward
task: plateau  # or noise, diverging, failing, idle, steps, corner
landscape: bowl  # or a test function, such as branin, hartmann, ackley, levy, rosenbrock
dim: 2
eval_time: null
