"""The default study: GP-EI against random search and successive halving.

python experiments/compare.py [OVERRIDE ...]
"""

from reference import publish, run

if __name__ == "__main__":
    results = run("compare", "study=default")
    columns = ["objective", "optimizer", "rank", "quality", "quality_low", "quality_high"]
    publish("compare", results.summary[[*columns, "wall_seconds"]])
