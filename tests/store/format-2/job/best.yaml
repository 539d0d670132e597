# trial 0, value 12.0
n: 4
