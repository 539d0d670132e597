# GP-EI against every peer, on 23 objectives that its defaults were not tuned on.
objective:
  - {name: bbob, overrides: ["objective.task=4,16,23", objective.dim=3]}
  - {name: bbob, overrides: ["objective.task=2,15,22,24", objective.dim=5]}
  - {name: bbob, overrides: ["objective.task=7,11,13,18", objective.dim=8]}
  - {name: hpolib, overrides: ["objective.task=parkinsons_telemonitoring,slice_localization"]}
  - {name: hpobench, overrides: ["objective.task=australian,blood_transfusion,credit_g,phoneme,segment"]}
  - {name: nasbench201, overrides: ["objective.task=cifar100,imagenet"]}
  - {name: lcbench, overrides: ["objective.task=167168,189873,189906"]}
optimizer:
  - gp_ei
  - gp_plain
  - random
  - optuna_gp
  - optuna_tpe
  - cobyqa
  - cma_es
  - blend_search
  - {name: ax, seeds: 3}
  - {name: smac, seeds: 3}
seeds: 12
budget: 50
run_on: false
