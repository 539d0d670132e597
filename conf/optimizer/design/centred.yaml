# @package optimizer
# The centre, then Sobol points.
centre: true  # the first trial is your defaults, and the middle of every other range
