command: python with_xgboost.py --lr {lr} --depth {depth}
metric: val_rmse
take: best    # the model predicts from its best round, not its last
space:
  lr:    {type: float, low: 0.01, high: 1, log: true}
  depth: {type: int, low: 1, high: 8}
fidelity: {name: round, low: 5, high: 200, reports: true}
