objective:
- name: objective
  recipe: null
optimizer:
- name: gp_ei
  recipe:
    kernel:
      _target_: gpytorch.kernels.MaternKernel
      nu: 2.5
      ard: true
    acquisition:
      _target_: botorch.acquisition.LogExpectedImprovement
    warp:
      _target_: bolab.searchers.gp.warps.LogGap
    searcher:
      _target_: bolab.searchers.gp.searcher.GPSearcher
      _recursive_: false
    initial: 5
    centre: true
    spread: 0.6
    cover: 12
    model:
      noise: null
      outputscale: null
      mean: null
      standardize: true
      cap: 1.5
      lengthscale: 0.25
      joint_lengthscale: 0.75
      scale_rows: 25
      fit_steps: 4
      fit_rows: 128
      rows: 1000
    search:
      uniform: 128
      local: 256
      rounds: 3
      gradient_steps: null
      grid: null
    _target_: bolab.optimizers.full_budget.FullBudget
seeds:
- 0
budget: 12.0
imports: []
history: null
