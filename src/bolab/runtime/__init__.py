"""Ask and tell over a journal, the one loop, and the workers that evaluate."""
