# Choosing among 1,728 measured arylation reactions, one experiment at a time.
objective: [arylation]
optimizer: [gp_ei, random, optuna_tpe]
seeds: 100
budget: 50
run_on: false
