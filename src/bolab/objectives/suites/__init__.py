"""Published benchmarks: one class a family, with a ``task`` for each of its problems."""
