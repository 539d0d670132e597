# Matérn 5/2: twice differentiable, the usual choice for tuning.
_target_: gpytorch.kernels.MaternKernel
nu: 2.5
ard: true
