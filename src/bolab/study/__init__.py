"""From Hydra configs to a plan of runs, and on to an engine."""
