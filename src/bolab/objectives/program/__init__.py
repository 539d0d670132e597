"""A user's own function or command as an objective."""
