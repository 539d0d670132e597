command: python train.py --lr {lr} --width {width} --dropout {dropout} --seed {seed}
metric: val_loss
direction: minimize
space:
  lr:      {type: float, low: 1e-4, high: 1, log: true}
  width:   {type: int, low: 8, high: 256, log: true}
  dropout: {type: float, low: 0, high: 0.8}
fidelity: {name: epoch, low: 1, high: 9, reports: true}
