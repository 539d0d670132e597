# A product of kernels: a periodic pattern that drifts.
_target_: gpytorch.kernels.ProductKernel
_args_:
  - {_target_: gpytorch.kernels.RBFKernel}
  - {_target_: gpytorch.kernels.PeriodicKernel}
