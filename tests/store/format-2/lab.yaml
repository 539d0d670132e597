goals: {yield: maximize, cost: minimize}
space:
  temperature: {type: float, low: 20, high: 100, step: 5}
  solvent: {type: categorical, choices: [water, ethanol]}
