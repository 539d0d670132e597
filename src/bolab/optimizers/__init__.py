"""How much to spend: which setting gets which fidelity."""
