# The GP under each of four acquisition functions, with random search for scale.
objective: [branin, hartmann6, ackley, levy]
optimizer: [gp_plain, random]
overrides: ["optimizer/acquisition=log_ei,ei,ucb,pi"]
seeds: 8
budget: 30
