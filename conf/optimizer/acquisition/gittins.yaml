# The Pandora's box Gittins index: the value over which a setting's EI would just pay for its time.
_target_: bolab.searchers.gp.cost.GittinsIndex
price: 0.03  # the gain, in standard deviations of the results, that a trial of average length must promise
