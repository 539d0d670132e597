# The real tasks of headline.yaml, with searches on five other tasks of each one's family.
objective:
  - {name: rbv2_xgboost, overrides: ["objective.task=1056,1464,1476,41027"]}
  - {name: xgboost, overrides: ["objective.task=australian,madelon"]}
  - {name: hpobench, overrides: ["objective.task=australian,vehicle", "objective.goals={val_precision: maximize}"]}
optimizer: [gp_ei]
related: 5
seeds: 20
budget: 50
run_on: false
