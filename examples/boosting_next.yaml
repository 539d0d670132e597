command: python boosting.py --data breast_cancer --lr {lr} --leaves {leaves} --min-leaf {min_leaf} --features {features}
metric: log_loss
direction: minimize
space:
  lr:       {type: float, low: 1e-3, high: 1, log: true}
  leaves:   {type: int, low: 2, high: 64, log: true}
  min_leaf: {type: int, low: 1, high: 64, log: true}
  features: {type: float, low: 0.05, high: 1}
