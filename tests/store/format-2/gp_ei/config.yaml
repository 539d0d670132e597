objective:
- name: problem
  recipe:
    _target_: bolab:FunctionObjective
    function: train.py:objective
    space:
      lr:
        type: float
        low: 0.0001
        high: 1
        log: true
      depth:
        type: int
        low: 1
        high: 5
    base: /tmp/project
optimizer:
- name: gp_ei
  recipe:
    searcher:
      _target_: bolab:GPSearcher
      _recursive_: false
    initial: 5
    model:
      standardize: true
      cap: 1.5
      scale_rows: 25
      fit_rows: 128
      rows: 1000
      noise: null
      outputscale: null
      mean: null
      lengthscale: 0.21
      joint_lengthscale: 0.75
      main_effects: 0.5
      caution: 1.3
      outliers: 3.2
      margin: 1
      fit_steps: 3
    search:
      uniform: 128
      local: 256
      rounds: 3
      trust_region: 0.3
      quadratic: true
      gradient_steps: null
      grid: null
    centre: true
    spread: 0.6
    cover: 12
    kernel:
      _target_: gpytorch.kernels.MaternKernel
      nu: 2.5
      ard: true
    acquisition:
      _target_: botorch.acquisition.LogExpectedImprovement
    warp:
      _target_: bolab:LogGap
    _target_: bolab:FullBudget
seeds:
- 0
budget: 8.0
imports: []
max_time: null
workers: 1
saved_in: /tmp/project/gp_ei
