# Matérn 3/2 around a trend: a slope for each parameter, and one bowl around the centre.
_target_: gpytorch.kernels.MaternKernel
nu: 1.5
ard: true
trend: true
