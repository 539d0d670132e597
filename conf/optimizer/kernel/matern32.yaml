# Matérn 3/2: once differentiable.
_target_: gpytorch.kernels.MaternKernel
nu: 1.5
ard: true
