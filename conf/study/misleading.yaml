# gp_halving against gp_ei where low fidelities are useless, and where they are only rough.
objective:
  - {name: lcbench, label: useless_lcbench, overrides: ["objective.task=167168,167190,168329,168868,189354,189865,189873,189906", objective.mislead=1]}
  - {name: bbob, label: useless_bbob, overrides: ["objective.task=2,13,15,22", objective.dim=4, objective.mislead=1]}
  - {name: bbob, label: rough_bbob, overrides: ["objective.task=2,13,15,22", objective.dim=4]}
optimizer: [gp_halving, gp_ei, random]
seeds: 8
budget: 30
run_on: false
