# A forest of randomised trees, for steps and many choices.
_target_: bolab.searchers.gp.forest.Forest
trees: 24
