"""A study: many runs, from their plan to their report."""
