# @package optimizer
# The centre, then Sobol points away from the edges, with each choice in turn.
centre: true  # the first trial is your defaults, and the middle of every other range
spread: 0.6  # the others lie in this middle share of each range
cover: 12  # up to so many first trials, so that each choice of a categorical gets one; 0 for Sobol
