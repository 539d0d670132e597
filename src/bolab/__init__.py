"""Reproducible comparisons of hyperparameter optimisers."""
