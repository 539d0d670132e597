# trial 14, value 0.1238694376988421
lr: 0.00410159488315138
depth: 4
act: tanh
epochs: 9
