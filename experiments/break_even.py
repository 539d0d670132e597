"""The evaluation time above which each GP is ahead of random search and successive halving.

python experiments/break_even.py [OVERRIDE ...]
"""

from reference import publish, run

if __name__ == "__main__":
    table = run("break_even").break_even
    # Where only a bound is known, each of its ends gives a median.
    for end in ("at_least_seconds", "at_most_seconds"):
        table[end] = table["break_even_seconds"].fillna(table[end])
    medians = table.groupby(["optimizer", "baseline"], observed=True).agg(
        objectives=("outcome", "size"),
        bounds=("outcome", lambda outcomes: (outcomes == "bound").sum()),
        never=("outcome", lambda outcomes: (outcomes == "never").sum()),
        median_at_least_seconds=("at_least_seconds", "median"),
        median_at_most_seconds=("at_most_seconds", "median"),
    )
    publish("break_even", medians.reset_index())
