# A GP that expects few of many parameters to matter: BoTorch's MAP version of SAAS.
_target_: botorch.models.AdditiveMapSaasSingleTaskGP
num_taus: 4  # kernels in the sum, each with its own degree of sparsity
