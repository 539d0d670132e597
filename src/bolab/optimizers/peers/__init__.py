"""Other libraries' optimisers, each on its own defaults."""
