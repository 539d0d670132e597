"""Is the break-even true? Predict it, then really sleep for a third of it and three times it.

python experiments/break_even_check.py [--model botorch_stock] [--landscape levy --dim 6]

Both optimisers get the same ``max_time``: what the model needs for its budget at that price. The
exit status is 0 if the baseline wins below the break-even and the model wins above it.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import bolab
from bolab.core.records import Score, Trial
from bolab.core.space import Params
from bolab.objectives.distorted import Distorted
from bolab.report.results import Results


class Sleeper:
    """A shifted test function whose full evaluation takes ``seconds`` of real time."""

    def __init__(self, landscape: str, dim: int, seconds: float, seed: int) -> None:
        self._inner = Distorted(
            "bolab.objectives.synthetic.Continuous",
            seed,
            mislead=0.25,
            fidelity={"name": "epochs", "low": 1, "high": 27},
            landscape=landscape,
            dim=dim,
        )
        self.problem, self._seconds = self._inner.problem, seconds

    def evaluate(self, trial: Trial) -> float | None:
        due = time.perf_counter() + trial.cost * self._seconds
        value = self._inner.evaluate(trial).value
        # A sleep overshoots by a good part of a millisecond, so the last one is waited out awake.
        if (nap := due - time.perf_counter() - 1e-3) > 0:
            time.sleep(nap)
        while time.perf_counter() < due:
            pass
        return value

    def score(self, params: Params) -> Score:
        return self._inner.score(params)


def run(args: argparse.Namespace, folder: Path, seconds: float, *limits: str) -> Results:
    problem = folder.with_suffix(".yaml")
    keys = {"landscape": args.landscape, "dim": args.dim, "seconds": seconds}
    problem.write_text(json.dumps({"_target_": f"{Path(__file__).resolve()}:Sleeper", **keys}))
    study = [f"objective='{problem}'", f"optimizer={args.model},{args.baseline}", "jobs=1"]
    return bolab.run(
        [*study, f"seeds={args.seeds}", f"budget={args.budget}", f"output='{folder}'", *limits]
    )


def check(args: argparse.Namespace, scratch: Path) -> pd.DataFrame:
    pilot = run(args, scratch / "pilot", 0, f"budgets.{args.baseline}={args.baseline_budget}")
    predicted = pilot.break_even.iloc[0]
    if predicted["outcome"] != "above":
        sys.exit(f"nothing to check, since the break-even is not a time:\n{predicted.to_string()}")
    model = pilot.runs[pilot.runs["optimizer"] == args.model]
    rows = []
    for name, factor in (("third", 1 / 3), ("triple", 3)):
        seconds = factor * predicted["break_even_seconds"]
        deadline = model["overhead_seconds"].median() + args.budget * seconds
        limits = (f"max_time={deadline:.6f}", f"budgets.{args.baseline}={10**7}")
        runs = run(args, scratch / name, seconds, *limits).runs
        columns = ["evaluations", "wall_seconds", "regret"]
        medians = runs.groupby("optimizer")[columns].median().reset_index()
        rows.append(
            medians.assign(
                break_even_seconds=predicted["break_even_seconds"],
                eval_seconds=seconds,
                max_time_seconds=deadline,
                predicted_to_win=medians["optimizer"]
                == (args.model if factor > 1 else args.baseline),
                won=medians["regret"] < medians["regret"].max(),
            )
        )
    return pd.concat(rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    names = {"model": "gp_ei", "baseline": "random", "landscape": "hartmann"}
    counts = {"dim": 6, "seeds": 8, "budget": 20, "baseline-budget": 3000}
    for name, default in (names | counts).items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    parser.add_argument("--output", type=Path, default=Path("results/break_even_check"))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        table = check(args, Path(scratch))
    args.output.mkdir(parents=True, exist_ok=True)
    table.to_csv(args.output / "check.csv", index=False)
    print(table.to_string(index=False))
    return 0 if table["won"].equals(table["predicted_to_win"]) else 1


if __name__ == "__main__":
    sys.exit(main())
