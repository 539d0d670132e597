# Six real tables with two or three goals: reactions, formulations, molecules, translation models.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.suites.laboratory.Tradeoffs
task: yield_cost
goals: null        # the task's own, or as in {yield: maximize}
constraints: null  # as in ["cost <= 0.05"]
data_dir: ${oc.env:BOLAB_DATA,null}
noise: 0
eval_time: null
