# The radial basis function (squared exponential): infinitely smooth.
_target_: gpytorch.kernels.RBFKernel
ard: true
