"""The default study: GP-EI against random search and successive halving.

python experiments/compare.py [OVERRIDE ...]
"""

import shutil
from pathlib import Path

from reference import publish, run

if __name__ == "__main__":
    if not Path("results/compare/manifest.json").exists():  # bolab replaces only its own files
        shutil.rmtree("results/compare", ignore_errors=True)
    results = run("compare", "study=default")
    columns = ["objective", "optimizer", "rank", "quality", "quality_low", "quality_high"]
    publish("compare", results.summary[[*columns, "wall_seconds"]])
