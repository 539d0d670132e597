# Deadlines of 5 and 20 mean evaluations, where times vary, on tasks that no default was tuned on.
objective:
  - {name: lcbench, overrides: ["objective.task=167168,189873,189906"]}
  - {name: rbv2_xgboost, overrides: ["objective.task=32,1462,40685"]}
  - {name: hpolib, overrides: ["objective.task=parkinsons_telemonitoring,slice_localization"]}
  - {name: hpobench, overrides: [objective.task=phoneme]}
  - {name: nasbench201, overrides: [objective.task=cifar100]}
overrides: [+objective.mean_time=1h]
optimizer:
  - gp_ei
  - {name: gp_ei, label: blind, overrides: [+optimizer.deadline=null]}
  - random
  - blend_search
  - optuna_gp
  - optuna_tpe
seeds: 6
budget: null
max_time: [5h, 20h]
