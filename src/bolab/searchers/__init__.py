"""Where to look: each searcher proposes a setting from finished and pending trials."""
