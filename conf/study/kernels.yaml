# GP-EI under each of three kernels, with random search for scale.
objective: [branin, hartmann6, ackley, levy]
optimizer: [gp_plain, random]
overrides: ["optimizer/kernel=matern52,matern32,rbf"]
seeds: 8
budget: 30
