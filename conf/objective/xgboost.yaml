# Measured errors of XGBoost: 5,000 settings on each of 10 data sets.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.suites.families.Family
family: xgboost
task: heart
data_dir: ${oc.env:BOLAB_DATA,null}
noise: 0
eval_time: null
