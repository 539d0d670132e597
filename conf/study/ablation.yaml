# GP-EI with one idea at a time switched off, on the objectives of the peers study.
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
  - random
  - {name: gp_ei, label: no_warp, overrides: [optimizer/warp=none]}
  - {name: gp_ei, label: yeo_johnson, overrides: [optimizer/warp=yeo_johnson]}
  - {name: gp_ei, label: no_cap, overrides: [optimizer.model.cap=null]}
  - {name: gp_ei, label: plain_design, overrides: [optimizer.centre=false, optimizer.spread=1, optimizer.cover=0]}
  - {name: gp_ei, label: ten_initial, overrides: [optimizer.initial=10]}
  - {name: gp_ei, label: scale_from_all, overrides: [optimizer.model.scale_rows=null]}
  - {name: gp_ei, label: zero_mean, overrides: [optimizer.model.mean=0]}
  - {name: gp_ei, label: no_local_search, overrides: [optimizer.search.uniform=768, optimizer.search.local=0, optimizer.search.rounds=0]}
  - {name: gp_ei, label: long_fit, overrides: [optimizer.model.fit_steps=20]}
  - {name: gp_ei, label: no_main_effects, overrides: [optimizer.model.main_effects=null]}
  - {name: gp_ei, label: no_outliers, overrides: [optimizer.model.outliers=null]}
  - {name: gp_ei, label: no_margin, overrides: [optimizer.model.margin=0]}
  - {name: gp_ei, label: no_caution, overrides: [optimizer.model.caution=1]}
  - {name: gp_ei, label: no_local_steps, overrides: [optimizer.search.trust_region=null]}
  - {name: gp_ei, label: no_quadratic, overrides: [optimizer.search.quadratic=false]}
  - name: gp_ei
    label: plain
    overrides:
      - optimizer/warp=none
      - optimizer.model.cap=null
      - optimizer.model.mean=0
      - optimizer.centre=false
      - optimizer.spread=1
      - optimizer.cover=0
      - optimizer.model.scale_rows=null
      - optimizer.model.main_effects=null
      - optimizer.model.outliers=null
      - optimizer.model.margin=0
      - optimizer.model.caution=1
      - optimizer.search.trust_region=null
seeds: 5
budget: 50
run_on: false
