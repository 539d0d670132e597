# Expected Improvement over the seconds that a setting is expected to take, in logarithms.
_target_: bolab.searchers.gp.cost.LogEIPerSecond
