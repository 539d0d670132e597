# Gradient boosting on scikit-learn's diabetes data, trained live round by round.
_target_: bolab.objectives.estimator.EstimatorObjective
estimator: {_target_: sklearn.ensemble.GradientBoostingRegressor}
data: diabetes
scoring: neg_root_mean_squared_error
space:
  learning_rate: {type: float, low: 3.0e-3, high: 1, log: true}
  max_depth: {type: int, low: 1, high: 6}
  min_samples_leaf: {type: int, low: 1, high: 50, log: true}
  subsample: {type: float, low: 0.3, high: 1}
  max_features: {type: float, low: 0.1, high: 1}
fidelity: {name: n_estimators, low: 3, high: 81, resumable: true}
