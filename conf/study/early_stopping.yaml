# Early stopping on eight lcbench tasks that no default was tuned on; cost is counted in epochs.
objective:
  - {name: lcbench, overrides: ["objective.task=167168,167190,168329,168868,189354,189865,189873,189906"]}
optimizer:
  - gp_halving
  - gp_ei
  - random
  - successive_halving
  - hyperband
  - asha
  - top_k
  - optuna_gp
  - optuna_hyperband
  - dehb
  - {name: smac_mf, seeds: 2}
seeds: 5
budget: 30
run_on: false
