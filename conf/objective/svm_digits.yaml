# A support vector machine on scikit-learn's digits, trained live on a share of the rows.
_target_: bolab.objectives.estimator.EstimatorObjective
estimator: {_target_: sklearn.svm.SVC}
data: digits
scoring: accuracy
space:
  C: {type: float, low: 1.0e-2, high: 1.0e+3, log: true}
  gamma: {type: float, low: 1.0e-5, high: 1, log: true}
fidelity: {name: share, low: 0.037, high: 1.0}
