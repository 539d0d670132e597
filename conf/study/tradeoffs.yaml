# Several goals, and limits on metrics: GP-EI against Optuna, half on real tables.
objective:
  - {name: botorch, label: goals_zdt3, overrides: [objective.task=ZDT3, objective.dim=4]}
  - {name: botorch, label: goals, overrides: ["objective.task=Penicillin,CarSideImpact,ConstrainedBraninCurrin"]}
  - {name: tradeoffs, label: goals, overrides: ["objective.task=suzuki,redoxmers,translation_sw"]}
  - name: hpolib
    label: goals_slice
    overrides:
      - objective.task=slice_localization
      - "objective.goals={val_loss: minimize, train_time: minimize}"
  - {name: botorch, label: limits, overrides: ["objective.task=WeldedBeamSO,SpeedReducer,ConstrainedHartmannSmooth"]}
  - {name: botorch, label: limits_keane, overrides: [objective.task=KeaneBumpFunction, objective.dim=2]}
  - name: tradeoffs
    label: limits_suzuki
    overrides:
      - objective.task=suzuki
      - "objective.goals={objective_selectivity: maximize}"
      - "objective.constraints=['objective_conversion >= 35']"
  - name: tradeoffs
    label: limits_redoxmers
    overrides:
      - objective.task=redoxmers
      - "objective.goals={ered: minimize}"
      - "objective.constraints=['abs_lam_diff <= 18', 'gsol <= -0.7']"
  - name: tradeoffs
    label: limits_swahili
    overrides:
      - objective.task=translation_sw
      - "objective.goals={bleu: maximize}"
      - "objective.constraints=['decode_seconds <= 520']"
  - {name: nasbench201, label: limits_cifar100, overrides: [objective.task=cifar100, "objective.constraints=['model_size <= 0.5']"]}
optimizer:
  - gp_ei
  - random
  - optuna_gp
  - optuna_tpe
  - optuna_nsga2
reference: gp_ei
seeds: 4
budget: 50
run_on: false
