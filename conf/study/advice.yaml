# Searches of 65 trials. To check the advice, each is cut at many lengths.
objective:
  - {name: bbob, label: bbob3, overrides: ["objective.task=4,16,23", objective.dim=3]}
  - {name: bbob, label: bbob5, overrides: ["objective.task=2,15,22", objective.dim=5]}
  - {name: bbob, label: bbob8, overrides: ["objective.task=7,13", objective.dim=8]}
  - {name: awkward, overrides: ["objective.task=plateau,noise,diverging,steps"]}
  - {name: lcbench, overrides: ["objective.task=167168,189873,189906"]}
  - {name: rbv2_xgboost, overrides: ["objective.task=32,1462,40685"]}
  - {name: hpolib, overrides: ["objective.task=parkinsons_telemonitoring,slice_localization"]}
  - {name: hpobench, overrides: ["objective.task=australian,phoneme,segment"]}
  - {name: nasbench201, overrides: ["objective.task=cifar100,imagenet"]}
  - {name: materials, overrides: ["objective.task=AutoAM,Perovskite"]}
optimizer: [gp_ei, random]
seeds: 2
budget: 65
run_on: false
