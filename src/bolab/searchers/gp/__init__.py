"""Bayesian optimisation with a BoTorch ``SingleTaskGP``."""
