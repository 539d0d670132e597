"""How long ``budget=12`` takes on the XGBoost example: python benchmarks/real_budget.py [ROWS]

The example's data is tiny, so nearly all of a run is start-up. With ROWS, the script trains on so
many made-up rows instead, and stopping pays. Random search stops none, and gives 12 full runs.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from bolab.tune.tuning import tune

EXAMPLES = Path(__file__).parents[1] / "examples" / "libraries"


def main(folder: Path, rows: int | None) -> None:
    script = (EXAMPLES / "with_xgboost.py").read_text()
    if rows:
        script = script.replace("import load_diabetes", "import make_friedman1")
        script = script.replace(
            "load_diabetes(return_X_y=True)", f"make_friedman1({rows}, 30, noise=1, random_state=0)"
        )
        script = script.replace("early_stopping_rounds=10,", "")
    (folder / "with_xgboost.py").write_text(script)
    problem = shutil.copy(EXAMPLES / "xgboost.yaml", folder)
    seconds = {}
    for name in ("random", "gp_halving"):
        search = tune(
            [f"objective={problem}", f"optimizer={name}", "budget=12", f"output={folder / name}"]
        )
        history, seconds[name] = search.session.history, search.elapsed()
        stopped = sum(result.outcome.status == "stopped" for result in history.results)
        training = sum(result.outcome.seconds for result in history.results)
        print(
            f"{name}: {len(history.results)} trials, {stopped} stopped, "
            f"start-up {history.startup}, best {history.best.value:.4g}, "
            f"{training:.1f} s in trials, {seconds[name]:.1f} s in all"
        )
    print(f"ratio {seconds['gp_halving'] / seconds['random']:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), int(sys.argv[1]) if sys.argv[1:] else None)
