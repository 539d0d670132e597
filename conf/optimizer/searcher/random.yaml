# Uniform settings, never the same one twice.
_target_: bolab.searchers.random.RandomSearcher
