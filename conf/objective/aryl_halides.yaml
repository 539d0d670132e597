# Measured yields of a coupling reaction: about 288 conditions for each of 15 aryl halides.
_target_: bolab.objectives.distorted.Distorted
benchmark: bolab.objectives.suites.families.Family
family: aryl_halides
task: 2-bromopyridine
data_dir: ${oc.env:BOLAB_DATA,null}
noise: 0
eval_time: null
