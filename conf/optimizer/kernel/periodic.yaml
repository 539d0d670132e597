# Periodic, with a fitted period for each input.
_target_: gpytorch.kernels.PeriodicKernel
ard: true
