# trial 0, value 2.0
a: 1
b: 1
