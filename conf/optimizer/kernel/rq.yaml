# Rational quadratic: a mixture of RBF kernels of many lengths.
_target_: gpytorch.kernels.RQKernel
ard: true
