# The README's table. No constant or part of the GP was chosen on these problems.
# The data sets were drawn at random; HPOBench is scored by its precision, which no other study uses.
objective:
  - {name: botorch, overrides: [objective.task=DixonPrice, objective.dim=3]}
  - {name: botorch, overrides: ["objective.task=Griewank,Shekel", objective.dim=4]}
  - {name: botorch, overrides: [objective.task=Michalewicz, objective.dim=5]}
  - {name: botorch, overrides: [objective.task=StyblinskiTang, objective.dim=6]}
  - {name: botorch, overrides: [objective.task=Powell, objective.dim=8]}
  - {name: rbv2_xgboost, overrides: ["objective.task=1056,1464,1476,41027"]}
  - {name: xgboost, overrides: ["objective.task=australian,madelon"]}
  - {name: hpobench, overrides: ["objective.task=australian,vehicle", "objective.goals={val_precision: maximize}"]}
optimizer:
  - gp_ei
  - gp_plain
  - {name: turbo, seeds: 10}
  - random
  - optuna_tpe
  - cobyqa
  - cma_es
  - blend_search
  - {name: optuna_gp, seeds: 10}
  - {name: pybads, seeds: 5}
  - {name: smac, seeds: 5}
  - {name: smac_gp, seeds: 2}
  - {name: ax, seeds: 5}
seeds: 20
budget: 50
run_on: false
