# The measured yields of 1,728 direct arylation reactions.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.suites.laboratory.Arylation
data_dir: ${oc.env:BOLAB_DATA,null}
noise: 0
eval_time: null
