"""A GP search replayed round by round. It rebuilds models, so it alone here imports torch."""
