# Gradient boosting on scikit-learn's breast cancer data: six settings, and few good ones.
_target_: bolab.objectives.estimator.EstimatorObjective
estimator: {_target_: sklearn.ensemble.GradientBoostingClassifier}
data: breast_cancer
scoring: neg_log_loss
space:
  learning_rate: {type: float, low: 1.0e-3, high: 3, log: true}
  max_depth: {type: int, low: 1, high: 6}
  min_samples_leaf: {type: int, low: 1, high: 100, log: true}
  subsample: {type: float, low: 0.1, high: 1}
  max_features: {type: float, low: 0.03, high: 1, log: true}
  ccp_alpha: {type: float, low: 1.0e-6, high: 0.1, log: true}
fidelity: {name: n_estimators, low: 3, high: 27, resumable: true}
