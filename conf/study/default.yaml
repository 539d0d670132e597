# GP-EI against random search and successive halving, on two synthetic and two live objectives.
objective: [branin, hartmann6, svm_digits, boosting_diabetes]
optimizer: [gp_ei, random, successive_halving]
seeds: 8
budget: 30
