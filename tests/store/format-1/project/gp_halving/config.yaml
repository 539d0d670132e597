objective:
- name: problem
  recipe:
    _target_: bolab.objectives.function.FunctionObjective
    function: train.py:objective
    metric: loss
    space:
      lr:
        type: float
        low: 0.0001
        high: 1
        log: true
      depth:
        type: int
        low: 1
        high: 6
      act:
        type: categorical
        choices:
        - relu
        - tanh
        - gelu
    fidelity:
      name: epochs
      low: 1
      high: 9
    base: /tmp/project
optimizer:
- name: gp_halving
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
    initial: 8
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
    _target_: bolab.optimizers.gp_halving.GPHalving
    eta: 3
    levels: 3
seeds:
- 0
budget: 6.0
imports: []
max_time: null
workers: 1
history: null
