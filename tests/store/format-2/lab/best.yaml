# trial 1, value 74.0
temperature: 70.0
solvent: ethanol
