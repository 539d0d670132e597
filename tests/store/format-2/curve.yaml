function: train.py:curve
space:
  lr: {type: float, low: 1e-4, high: 1, log: true}
  depth: {type: int, low: 1, high: 5}
fidelity: {name: epoch, low: 1, high: 9, reports: true}
