# Logistic regression by SGD on scikit-learn's digits: a step size, its decay and two penalties.
_target_: bolab.objectives.estimator.EstimatorObjective
estimator:
  _target_: sklearn.linear_model.SGDClassifier
  loss: log_loss
  penalty: elasticnet
  learning_rate: invscaling
data: digits
scoring: neg_log_loss
space:
  eta0: {type: float, low: 1.0e-5, high: 100, log: true}
  power_t: {type: float, low: 0, high: 1}
  alpha: {type: float, low: 1.0e-7, high: 10, log: true}
  l1_ratio: {type: float, low: 0, high: 1}
fidelity: {name: epochs, low: 1, high: 9, resumable: true}
