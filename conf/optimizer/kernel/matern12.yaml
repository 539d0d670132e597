# Matérn 1/2: continuous but rough.
_target_: gpytorch.kernels.MaternKernel
nu: 0.5
ard: true
