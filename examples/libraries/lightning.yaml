command: python with_lightning.py --lr {lr}
metric: val_loss
space:
  lr: {type: float, low: 1e-4, high: 1, log: true}
fidelity: {name: epoch, low: 1, high: 9, reports: true}
