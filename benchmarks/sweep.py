"""Time and peak memory of every feature through each interface: python benchmarks/sweep.py

Each runs in a fresh process, imports included, at a usual size and at ten times that. A usual
study has 12 runs of 20 trials, and a usual search 40 trials. The trials cost next to nothing.
To time only some features, name them, as in --parts related bundles.
"""

import argparse
import csv
import json
import random
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import workloads
from measure import BOLAB, Cost, measure

Steps = Iterator[tuple[str, list[str]]]

APP = """
import hydra, workloads
hydra.main(version_base=None)(lambda cfg: workloads.train(**cfg))()
"""
SWEEP = (
    "+lr=tag(log,interval(1e-5,1)) +width=range(16,520,8) +dropout=interval(0,0.8) "
    "+decay=interval(0,1) +norm=batch,layer,group hydra/sweeper=bolab hydra.sweep.dir=swept"
)
#: The shell starts in a millisecond, so a command's time is bolab's own.
SCRIPT = 'for e in $(seq $2); do echo "epoch=$e loss=$(($1 * ($1 - 400) + 50000 + 9000 / e))"; done'
LOGGING_SCRIPT = r"""
for e in $(seq $2); do
  echo "{\"step\": $e, \"loss\": $(($1 * ($1 - 400) + 50000 + 9000 / e))}" >> "$BOLAB_METRICS"
done
"""
COMMAND = {
    "command": "sh train.sh {width} 27",
    "metric": "loss",
    "direction": "minimize",
    "space": {"width": {"type": "int", "low": 1, "high": 2000}},
}
REWRITE = """
import pathlib, sys
from bolab.report.search.live import LivePage
LivePage(pathlib.Path(sys.argv[1])).write(is_running=True)
"""


def bolab(line: str) -> list[str]:
    return [*BOLAB, *line.split()]


def python(code: str, *args: str) -> list[str]:
    return [sys.executable, "-c", code, *args]


def loop(name: str, size: int) -> list[str]:
    return [sys.executable, "workloads.py", name, str(40 * size)]


def write_csv(path: Path, rows: list[dict]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def write_problem(path: Path, **keys: object) -> None:
    path.write_text(json.dumps({"space": workloads.SPACE, **keys}))


def write_runs(path: Path, count: int, seed: int = 0) -> None:
    rng, rows = random.Random(seed), []
    for _ in range(count):
        setting = {
            "lr": 10 ** rng.uniform(-5, 0),
            "width": rng.randrange(16, 520, 8),
            "dropout": rng.uniform(0, 0.8),
            "decay": rng.random(),
            "norm": rng.choice(workloads.SPACE["norm"]["choices"]),
        }
        rows.append(setting | {"value": workloads.train(**setting)})
    write_csv(path, rows)


def studies(folder: Path, size: int) -> Steps:
    (folder / "conf/objective").mkdir(parents=True)
    for number in range(100 * size):
        (folder / f"conf/objective/{number}.yaml").write_text("# One of many.")
    theirs = [
        {"objective": "hartmann6", "optimizer": "theirs", "seed": seed, "value": -random.random()}
        for seed in range(2 * size)
        for _ in range(20)
    ]
    write_csv(folder / "theirs.csv", theirs)
    write_runs(folder / "table.csv", 10_000 * size)
    write_problem(folder / "table.yaml", table="table.csv", target="value")
    scale = f"budget=20 seeds={2 * size}"
    study = f"objective=branin,hartmann6 optimizer=gp_ei,random,successive_halving {scale}"
    paper = "objective=botorch optimizer=gp_ei,random,sobol shared_design=5 reference=gp_ei"

    yield "--help", bolab("--help")
    yield "list, 100 configs", bolab("list --config-dir conf")
    yield "run --dry-run", bolab(f"run {study} --dry-run")
    yield "run", bolab(f"run {study} output=study")
    yield "run, finished", bolab(f"run {study} output=study")
    yield "run, shared design", bolab(f"run {paper} objective.task=Levy,Rastrigin {scale} output=a")
    goals = (
        "objective=botorch objective.task=BraninCurrin,WeldedBeamSO optimizer=gp_ei,random,sobol"
    )
    yield "run, goals and limits", bolab(f"run {goals} {scale} output=b")
    table = "objective=./table.yaml optimizer=gp_ei,random budget=20 seeds=2"
    yield "run, table of 10,000 rows", bolab(f"run {table} output=c")
    yield "report", bolab("report study")
    yield "report --deadline", bolab("report study --eval-time 40min --deadline 10h")
    yield "report theirs.csv", bolab("report study theirs.csv output=both")
    yield "bolab.run", python("import sys, bolab; bolab.run(sys.argv[1:])", *study.split())
    yield "bolab.load", python("import bolab; bolab.load('study').summary")
    yield "Results.plot", python("import bolab; bolab.load('study').plot('branin')")


def searches(folder: Path, size: int) -> Steps:
    goals = {"goals": workloads.GOALS, "constraints": workloads.CONSTRAINTS}
    write_problem(folder / "function.yaml", function="workloads.py:train")
    write_problem(folder / "goals.yaml", function="workloads.py:metrics", **goals)
    (folder / "train.sh").write_text(SCRIPT)
    write_problem(folder / "command.yaml", **COMMAND)
    write_problem(folder / "reports.yaml", fidelity=workloads.EPOCHS, **COMMAND)
    (folder / "app.py").write_text(APP)
    trials = 40 * size

    for name in ("function", "command", "goals"):
        yield f"tune, {name}", bolab(f"tune objective=./{name}.yaml budget={trials} output={name}")
    yield "tune, reports", bolab(f"tune objective=./reports.yaml budget={trials // 5}")
    yield "tune, finished", bolab("tune output=function")
    yield "report of a search", bolab("report function")
    yield "explain", bolab("explain function")
    yield "ask", bolab(f"ask function budget={trials + 1}")
    yield "tell", bolab(f"tell function {trials} 1.0")
    sweep = [*SWEEP.split(), f"hydra.sweeper.budget={trials}"]
    yield "Hydra sweeper", [sys.executable, "app.py", "-m", *sweep]


def sheets(folder: Path, size: int) -> Steps:
    write_problem(folder / "lab.yaml", direction="minimize")
    write_runs(folder / "runs.csv", 100 * size)
    first = f"ask lab objective=./lab.yaml history=runs.csv n={8 * size} sheet=week1.csv"
    yield "ask, 8 on a sheet after 100 results", bolab(first)
    with (folder / "week1.csv").open(encoding="utf-8-sig") as file:
        rows = [row | {"value": random.random()} for row in csv.DictReader(file)]
    write_csv(folder / "week1.csv", rows)
    yield "tell, that sheet", bolab("tell lab sheet=week1.csv")
    yield "ask, 8 in a workbook", bolab(f"ask lab n={8 * size} sheet=week2.xlsx")


def loops(folder: Path, size: int) -> Steps:
    write_runs(folder / "runs.csv", 100 * size)
    names = {
        "tuner": "Tuner",
        "goals": "Tuner, goals and limits",
        "deadline": "Tuner, deadline",
        "batches": "Tuner.ask_batch",
        "reports": "Tuner.report",
        "questions": "Tuner.predict and .advice, 100 results",
        "sampler": "OptunaSampler",
        "search_cv": "SearchCV",
    }
    for function, name in names.items():
        yield name, loop(function, size)


def logs(folder: Path, size: int) -> Steps:
    (folder / "train.sh").write_text(LOGGING_SCRIPT)
    write_problem(folder / "command.yaml", fidelity=workloads.EPOCHS, **COMMAND)
    function = {"function": "workloads.py:logs", "metric": "loss", "direction": "minimize"}
    write_problem(folder / "best.yaml", fidelity=workloads.EPOCHS, take="best", **function)
    budget = f"budget={8 * size}"
    yield "tune, $BOLAB_METRICS", bolab(f"tune objective=./command.yaml {budget} output=command")
    yield (
        "tune, bolab.log and take: best",
        bolab(f"tune objective=./best.yaml {budget} output=best"),
    )
    yield "bolab.log, 1,080 calls", loop("log_calls", size)
    yield "Tuner.report, take: best", loop("best_reports", size)


def related(folder: Path, size: int) -> Steps:
    tables = [f"earlier{number}.csv" for number in range(5)]
    for seed, table in enumerate(tables):
        write_runs(folder / table, 40 * size, seed)
    write_problem(folder / "function.yaml", function="workloads.py:train")
    write_problem(folder / "lab.yaml", direction="minimize")
    given = f"related={','.join(tables)}"
    study = f"objective=bbob objective.task=8 optimizer=gp_ei,random budget=20 seeds={2 * size}"
    yield "tune related=, 200 rows", bolab(f"tune objective=./function.yaml budget=20 {given}")
    yield "ask related=, 200 rows", bolab(f"ask lab objective=./lab.yaml n=8 {given}")
    yield "Tuner(related=), 200 rows", loop("related", size)
    yield "run related=5, 4 runs", bolab(f"run {study} related=5 output=study")


def confirm(folder: Path, size: int) -> Steps:
    write_problem(folder / "noisy.yaml", function="workloads.py:noisy", noisy=True)
    yield "tune confirm=9", bolab(f"tune objective=./noisy.yaml budget=20 confirm={9 * size}")
    yield "Tuner.confirm(9)", loop("confirm", size)


def page(folder: Path, size: int) -> Steps:
    write_problem(folder / "slow.yaml", function="workloads.py:slow")
    search = f"objective=./slow.yaml optimizer=random budget={40 * size} output=slow"
    yield "tune with its live page, 1 s of trials", bolab(f"tune {search}")
    yield "one rewrite of that page", python(REWRITE, "slow")


def bundles(folder: Path, size: int) -> Steps:
    """A study of a user's own ask/tell class, from its first run to its reviewer."""
    (folder / "conf/optimizer").mkdir(parents=True)
    (folder / "conf/optimizer/climb.yaml").write_text("_target_: workloads.Climb")
    study = f"objective=branin,hartmann6 optimizer=climb,random,sobol seeds={2 * size}"
    study = f"run --config-dir conf {study} output=study"
    yield "run, an ask/tell class", bolab(f"{study} budget=20")
    yield "run, that class replayed and continued", bolab(f"{study} budget=25")
    yield "Tuner, an ask/tell class", loop("own_method", size)
    yield "bundle", bolab("bundle study output=paper.zip")
    yield "verify", bolab("verify paper.zip --trust")


def measures(folder: Path, size: int) -> Steps:
    study = f"objective=branin,hartmann6 optimizer=random,sobol,asha budget=20 seeds={2 * size}"
    tables = "import bolab; r = bolab.load('study'); r.ratios, r.floors, r.ecdf, r.profile"
    yield "run, with ratios, ecdf and profile", bolab(f"run {study} output=study")
    yield "report, the same", bolab("report study")
    yield "Results.ratios, .ecdf and .profile", python(tables)


def costs(part, size: int) -> dict[str, Cost]:
    """Later steps of a part use the files that its earlier ones wrote."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copy(workloads.__file__, scratch)).parent
        return {name: measure(command, folder) for name, command in part(folder, size)}


def main() -> None:
    every = (studies, searches, sheets, loops, logs, related, confirm, page, bundles, measures)
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 10])
    options = parser.parse_args()
    print(" " * 40 + "".join(f"{size:>8}x: s   CPU    MB" for size in options.sizes))
    for part in options.parts:
        found = [costs(parts[part], size) for size in options.sizes]
        for name in found[0]:
            cells = (each[name] for each in found)
            figures = (f"{c.seconds:12.1f}{c.cpu:6.1f}{c.megabytes:6.0f}" for c in cells)
            print(f"{name:<40}{''.join(figures)}", flush=True)


if __name__ == "__main__":
    main()
