# A small neural network on scikit-learn's digits, trained live and resumed from rung to rung.
_target_: bolab.objectives.estimator.EstimatorObjective
estimator: {_target_: sklearn.neural_network.MLPClassifier}
data: digits
scoring: neg_log_loss
space:
  learning_rate_init: {type: float, low: 1.0e-4, high: 0.3, log: true}
  alpha: {type: float, low: 1.0e-6, high: 10, log: true}
  hidden_layer_sizes: {type: int, low: 8, high: 96, log: true}
  batch_size: {type: int, low: 64, high: 512, log: true}
  activation: {type: categorical, choices: [relu, tanh]}
fidelity: {name: epochs, low: 1, high: 27, resumable: true, reports: false}
