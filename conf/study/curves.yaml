# Stopping trials from their reports, without checkpoints, on tasks that no default was tuned on.
objective:
  - name: lcbench
    overrides:
      - objective.task=167168,167190,168329,168868,189354,189865,189873,189906
      - objective.fidelity.reports=true
      - objective.fidelity.resumable=false
  - name: taskset
    overrides:
      - objective.task=patch128_LSTM128_embed128_bs64,patch32_IRNN64_relu_avg_bs128,patch32_LSTM128_bs128,patch32_VRNN64_tanh_avg_bs128
      - objective.fidelity.resumable=false
optimizer:
  - gp_halving
  - gp_ei
  - random
  - median_rule
  - stopping_asha
  - optuna_tpe
  - optuna_hyperband
  - dehb
  # With its pruner it repeats itself, and takes minutes a run.
  - {name: optuna_gp, overrides: [optimizer.pruner._target_=optuna.pruners.NopPruner]}
seeds: 5
budget: 30
run_on: false
