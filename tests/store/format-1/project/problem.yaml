function: train.py:objective
metric: loss
space:
  lr: {type: float, low: 1e-4, high: 1, log: true}
  depth: {type: int, low: 1, high: 6}
  act: {type: categorical, choices: [relu, tanh, gelu]}
fidelity: {name: epochs, low: 1, high: 9}
