"""How a study scales: python benchmarks/scale.py [short] [jobs] [rate] [clock]

short  many short runs: the time to start, the client's memory and cost, and a no-op resume
jobs   a GP study on one job and on two
rate   simulated evaluations a second of CPU, at one size and at ten times that
clock  the simulated clock against four workers that really sleep

A study is timed up to its last journal: the report is left out.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import peak_megabytes

#: The sleeping function of tuning.py, as an objective that only declares its time.
DECLARED = """
from bolab.core.problem import Problem, parse_fidelity
from bolab.core.records import Outcome
from bolab.core.space import Space
from train import seconds

class Declared:
    problem = Problem(Space({space}), fidelity=parse_fidelity({fidelity}))

    def evaluate(self, trial):
        x = trial.params["x"]
        return Outcome(x, seconds=seconds(x, trial.fidelity), declared=True)
"""


def client(args: list[str]) -> dict[str, float]:
    """What ``bolab run`` does before its report, and what that cost this process."""
    began = time.process_time()
    from bolab.compare.comparison import executed
    from bolab.config import compose
    from bolab.config.overrides import parse_arguments

    with executed(compose.study(parse_arguments(args)), "bolab run") as (_, failures):
        if failures:
            sys.exit("a run failed")
    megabytes = peak_megabytes(resource.getrusage(resource.RUSAGE_SELF))
    return {"cpu": time.process_time() - began, "megabytes": megabytes}


def study(line: str, folder: Path) -> dict[str, float]:
    """The client in a fresh process."""
    command = [sys.executable, __file__, "--client", *line.split(), f"output={folder}"]
    began, first = time.perf_counter(), None
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while first is None and process.poll() is None:
            if any(folder.glob("journal/*.jsonl")):
                first = time.perf_counter() - began
            time.sleep(0.02)
        output = process.communicate()[0]
    if process.returncode:
        sys.exit(process.returncode)
    seconds = time.perf_counter() - began
    return {"seconds": seconds, "first": first or seconds, **json.loads(output)}


def short(folder: Path, options: argparse.Namespace) -> None:
    line = f"objective=branin optimizer=random budget=10 jobs=2 engine={options.engine}"
    fixed = study(f"{line} seeds=2", folder / "two")["cpu"]
    fresh, again = (study(f"{line} seeds={options.runs}", folder / "many") for _ in range(2))
    each = (fresh["cpu"] - fixed) / options.runs
    print(f"{options.runs:,} runs of 10 trials, engine {options.engine}, 2 jobs")
    print(f"  first journal after   {fresh['first']:8.2f} s (target for 10,000: under 5)")
    print(f"  last journal after    {fresh['seconds']:8.2f} s")
    print(f"  client's peak memory  {fresh['megabytes']:8.0f} MB (target: under 1,000)")
    print(f"  client's CPU a run    {each * 1e3:8.2f} ms ({1 / each:,.0f} runs a second)")
    print(f"  no-op resume          {again['seconds']:8.2f} s (target: under 10)")


def jobs(folder: Path, options: argparse.Namespace) -> None:
    line = f"objective=branin,hartmann6 optimizer=gp_ei budget=50 seeds={options.gp_seeds}"
    one, two = (
        study(f"{line} jobs={n} engine={options.engine}", folder / str(n))["seconds"]
        for n in (1, 2)
    )
    print(f"{2 * options.gp_seeds} GP runs of 50 trials, engine {options.engine}")
    print(f"  one job, two jobs     {one:8.2f} s, {two:.2f} s")
    print(f"  speed-up              {one / two:8.2f} (target: 1.8)")


def rate(folder: Path, options: argparse.Namespace) -> None:
    print("evaluations a second, journalled, on branin with 4 workers (target: 5,000)")
    for optimizer in ("random", "asha"):
        args = ["objective=branin", f"optimizer={optimizer}", "workers=4", "seeds=1"]
        client([*args, "budget=1", f"output={folder / optimizer}"])  # the imports
        for budget in (options.budget, 10 * options.budget):
            output = folder / f"{optimizer}-{budget}"
            cpu = client([*args, f"budget={budget}", f"output={output}"])["cpu"]
            (journal,) = output.glob("journal/*.jsonl")
            count = journal.read_bytes().count(b'"event":"tell"')
            print(f"  {optimizer:<7}{count:>9,} trials{count / cpu:9,.0f}")


def clock(folder: Path, options: argparse.Namespace) -> None:
    from tuning import SPACE, spans

    import bolab

    print(f"4 workers, full evaluations of about {options.sleep} s (target: within 5%)")
    folder.mkdir()
    fidelity = {"name": "epochs", "low": 1, "high": 9}
    typed = "objective.fidelity=" + str(fidelity).replace("'", "")
    for optimizer in ("random", "successive_halving", "asha"):
        args, place = [f"optimizer={optimizer}", "budget=36", "workers=4"], folder / optimizer
        real = spans(place, options.sleep, *args, typed)[0]
        (place / "twin.py").write_text(DECLARED.format(space=SPACE, fidelity=fidelity))
        (place / "twin.yaml").write_text("_target_: twin.py:Declared")
        twin = [f"objective={place}/twin.yaml", "seeds=1", f"output={place}/twin"]
        simulated = bolab.run([*args, *twin]).runs["wall_seconds"].item()
        gap = simulated / real - 1
        print(f"  {optimizer:<19} real {real:.2f} s, simulated {simulated:.2f} s, {gap:+.1%}")


def main() -> None:
    parts = {part.__name__: part for part in (short, jobs, rate, clock)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help="by default all")
    parser.add_argument("--engine", default="local", help="for short and jobs")
    parser.add_argument("--runs", type=int, default=10_000, help="for short")
    parser.add_argument("--gp-seeds", type=int, default=64, help="for jobs")
    parser.add_argument("--budget", type=int, default=2_000, help="for rate")
    parser.add_argument("--sleep", type=float, default=2.0, help="for clock")
    parser.add_argument("--client", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.client:
        print(json.dumps(client(options.client)))
        return
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown part {unknown.pop()!r}; choose from {', '.join(parts)}")
    for name in (name for name in parts if name in (options.parts or parts)):
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch, name), options)


if __name__ == "__main__":
    main()
