# A sum of kernels: Matérn 5/2 around a linear trend.
_target_: gpytorch.kernels.AdditiveKernel
_args_:
  - {_target_: gpytorch.kernels.MaternKernel, nu: 2.5}
  - {_target_: gpytorch.kernels.LinearKernel, ard: false}
