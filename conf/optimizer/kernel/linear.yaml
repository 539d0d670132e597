# Linear: Bayesian linear regression.
_target_: gpytorch.kernels.LinearKernel
ard: true
