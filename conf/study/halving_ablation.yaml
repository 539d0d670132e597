# gp_halving with one hand-set rule at a time changed, where low fidelities are good, rough or useless.
objective:
  - {name: lcbench, label: good_lcbench, overrides: ["objective.task=167168,167190,168329,168868"]}
  - {name: lcbench, label: useless_lcbench, overrides: ["objective.task=167168,167190,168329,168868", objective.mislead=1]}
  - {name: bbob, label: rough_bbob, overrides: ["objective.task=2,13,15,22", objective.dim=4]}
optimizer:
  - gp_halving
  - random
  - {name: gp_halving, label: no_full_floor, overrides: [optimizer.full_every=null]}
  - {name: gp_halving, label: no_trust_test, overrides: [optimizer.odds=null]}
  - {name: gp_halving, label: no_rough_test, overrides: [optimizer.rough=null]}
  - {name: gp_halving, label: four_rungs, overrides: [optimizer.levels=4]}
  - {name: gp_halving, label: five_initial, overrides: [optimizer.initial=5]}
seeds: 3
budget: 30
run_on: false
