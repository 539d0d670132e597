# @package optimizer
# The centre, then Sobol points away from the edges.
centre: true  # the first trial is your defaults, and the middle of every other range
spread: 0.6  # the others lie in this middle share of each range
