# Run it again with: bolab run study=PATH/TO/config.yaml
study: null
objective:
- name: branin
  recipe:
    _target_: bolab:Distorted
    benchmark: bolab:Continuous
    landscape: branin
    dim: 2
    shift: true
    fidelity:
      name: epochs
      low: 1
      high: 27
      resumable: false
      reports: false
    mislead: 0.25
    optimism: 0
    noise: 0
    eval_time: null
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
      caution: 1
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
  settings:
    optimizer.model.caution: 1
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
      caution: 2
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
  settings:
    optimizer.model.caution: 2
overrides: []
seeds:
- 0
budget:
- 2.0
budgets: {}
max_seeds: {}
shared_design: null
reference: null
run_on: true
max_time:
- null
workers:
- 1
batch:
- 1
history:
- null
imports: []
saved_in: /tmp/project/caution
