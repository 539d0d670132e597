# GP-EI against Optuna's GP over 300 trials, on objectives that no default was tuned on.
objective:
  - {name: bbob, overrides: ["objective.task=7,11,13,18", objective.dim=8]}
  - {name: lcbench, overrides: ["objective.task=167168,189906"]}
optimizer:
  - gp_ei
  - {name: optuna_gp, seeds: 2}
  - random
seeds: 4
budget: 300
run_on: false
