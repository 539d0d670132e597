# GP-EI against Optuna's GP where GPs are often weak, on objectives that no default was tuned on.
objective:
  - {name: mixed, label: categorical_ackley, overrides: [objective.landscape=ackley]}
  - {name: mixed, label: categorical_rosenbrock, overrides: [objective.landscape=rosenbrock, objective.categories=5]}
  - {name: conditional, label: conditional_ackley, overrides: [objective.landscape=ackley]}
  - {name: conditional, label: conditional_rosenbrock, overrides: [objective.landscape=rosenbrock]}
  - {name: ackley, label: noisy_ackley, overrides: [objective.dim=3, objective.noise=1]}
  - {name: levy, label: noisy_levy, overrides: [objective.dim=4, objective.noise=2]}
  - {name: hpobench, label: noisy_phoneme, overrides: [objective.task=phoneme, objective.noisy=true]}
  - {name: ackley, label: wide_ackley_30, overrides: [objective.dim=30]}
  - {name: bbob, label: wide_bbob7_50, overrides: [objective.task=7, objective.dim=50]}
  - {name: rosenbrock, label: wide_rosenbrock_100, overrides: [objective.dim=100]}
optimizer: [gp_ei, optuna_gp, random]
seeds: 4
budget: 50
run_on: false
