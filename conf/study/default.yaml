# GP-EI against random search and successive halving, on two synthetic and two live objectives.
objective: [branin, hartmann6, sgd_digits, boosting_cancer]
optimizer: [gp_ei, random, successive_halving]
seeds: 8
budget: 30
