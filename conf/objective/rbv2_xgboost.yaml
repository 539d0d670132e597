# YAHPO rbv2_xgboost: predicted accuracy in a conditional space, on 119 data sets.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.suites.yahpo.Yahpo
scenario: rbv2_xgboost
task: 12
data_dir: ${oc.env:BOLAB_DATA,null}
mislead: 0
optimism: 0
noise: 0
eval_time: null
