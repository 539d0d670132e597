# gp_local against SciPy's COBYQA on BBOB, without the functions whose optimum is at a corner or the centre.
objective:
  - name: bbob
    overrides:
      - objective.task=1,2,3,4,6,7,8,10,11,12,13,14,15,16,17,18,20,21,22,23,24
      - objective.dim=2,3,5,8
optimizer: [gp_local, cobyqa, random]
seeds: 6
budget: 50
run_on: false
