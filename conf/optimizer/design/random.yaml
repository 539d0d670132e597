# Independent uniform points.
_target_: bolab.searchers.gp.design.Uniform
