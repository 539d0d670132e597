# The top-level keys and their defaults. A study overrides these, and the command line overrides
# the study. A list is an axis of the study, except for seeds.
study: default
objective: []  # names from objective/, or problem files
optimizer: []  # names from optimizer/
overrides: []  # nested keys, each for the choices that have it, as in optimizer/kernel=rbf
seeds: 1  # a count, or a list
budget: null  # a run's cost, in full evaluations: a number, or a formula such as 10*dim
budgets: {}  # an optimiser's or an objective's own budget, as in budgets.random=300
max_seeds: {}  # fewer seeds for a slow optimiser, as in max_seeds.ax=4
shared_design: null  # so many first trials are the same for every optimiser, as in 5 or 2*dim
reference: null  # the optimiser that each other one is tested against; null tests every pair
run_on: true  # where it is cheap, baselines go on for as long as the models took
max_time: null  # a run starts no trial once its clock passes this, as in 40min
workers: 1  # trials in flight in one run
batch: 1  # above 1, trials run in synchronous rounds of so many
history: null  # earlier results: a table, or another bolab folder
related: null  # searches on other tasks: a table or a folder; in a study also a count, as in 5
engine: local
jobs: null  # runs at once; null for the usable cores
output: null  # null for results/<study>
imports: []  # further folders that your own _target_ modules are imported from
