# One, four and sixteen simulated workers, on objectives that no default was tuned on.
objective:
  - {name: bbob, overrides: ["objective.task=2,13,15,22", objective.dim=4, objective.eval_time=1min]}
  - {name: lcbench, overrides: ["objective.task=167168,168868,189873,189906", objective.eval_time=1min]}
optimizer: [gp_ei, random, asha, successive_halving]
workers: [1, 4, 16]
seeds: 8
budget: 100
