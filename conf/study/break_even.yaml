# How long an evaluation must take for a GP to pay. The baselines get the larger budget that the
# same wall-clock would buy them.
objective:
  - hartmann6
  - ackley
  - {name: bbob, overrides: ["objective.task=2,15", objective.dim=5]}
  - {name: lcbench, overrides: ["objective.task=167168,168868,189873,189906"]}
optimizer:
  - gp_ei
  - botorch_stock
  - optuna_gp
  - {name: random, budget: 3000}
  - {name: successive_halving, budget: 1000}
seeds: 8
budget: 30
