# The difficulties of real tuning, undeclared, on landscapes that no default was tuned on.
objective:
  - {name: awkward, overrides: [objective.task=all, objective.landscape=branin, objective.dim=2]}
  - {name: awkward, overrides: [objective.task=all, objective.landscape=ackley, objective.dim=3]}
  - {name: awkward, overrides: ["objective.task=plateau,noise", objective.dim=3]}
  - {name: awkward, overrides: ["objective.task=plateau,noise", objective.landscape=hartmann, objective.dim=6]}
optimizer: [gp_ei, optuna_gp, optuna_tpe, random]
seeds: 6
budget: 50
run_on: false
