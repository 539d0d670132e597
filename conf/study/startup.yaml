# The time of 12 full runs, where each run has a start-up, on tasks that no default was tuned on.
objective:
  - name: lcbench
    overrides:
      - objective.task=167168,167190,168329,168868,189354,189865,189873,189906
      - +objective.startup=0s,50s,300s
overrides: [objective.eval_time=100s, objective.fidelity.reports=true, objective.fidelity.resumable=false]
optimizer: [gp_halving, gp_ei, random]
seeds: 5
budget: 12
run_on: false
