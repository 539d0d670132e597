"""What the search's own GP makes of its results. Importing a module here loads PyTorch."""
