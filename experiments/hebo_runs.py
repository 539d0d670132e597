"""HEBO on a study's objectives, written as a table of results from elsewhere.

python experiments/hebo_runs.py STUDY PYTHON [--seeds 5] [--table FILE] [OVERRIDE ...]

HEBO needs NumPy 1, so ``PYTHON`` is that of an environment of its own:

    pip install torch==2.13.0 "numpy<1.25" HEBO==0.3.6 GPy==1.13.2 matplotlib==3.10.9

There it suggests one setting at a time, on its defaults. Here bolab evaluates each, through the
peers' adapter. Runs that the table holds are not run again, and one seed ends before the next
starts. Join them with ``bolab report results/STUDY results/STUDY/hebo.csv output=DIR``.
"""

import argparse
import json
import os
import subprocess
from functools import cache
from pathlib import Path

import pandas as pd

from bolab.compare.plan import make_plan
from bolab.config import compose
from bolab.config.overrides import parse_arguments
from bolab.core.parameters import Choice
from bolab.core.recipe import build
from bolab.optimizers.peers.adapter import Adapter, Failures, Job, Peer, require_plain
from bolab.optimizers.peers.coding import Coding
from bolab.runtime.loop import search
from bolab.runtime.session import Session
from bolab.runtime.simulated import SimulatedWorkers
from bolab.store.run import Header

#: Repeated settings in a row that are answered for free, as for Ax and Optuna's GP.
RETRIES = 3


@cache
def worker(python):
    """One process serves every run, since HEBO is slow to import. It ends with its input."""
    command = [python, "-I", Path(__file__).with_name("hebo_worker.py")]
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, text=True, env=os.environ | threads, **pipes)


def declared(parameter):
    """In HEBO's terms. It has no conditions, so to it every parameter is always active."""
    if parameter.type == "categorical":
        return {"type": "cat", "categories": list(range(len(parameter.choices)))}
    if isinstance(parameter, Choice):
        return {"type": "int", "lb": 0, "ub": len(parameter.choices) - 1}
    kinds = {"float": "pow", "int": "pow_int"} if parameter.log else {"float": "num", "int": "int"}
    return {"type": kinds[parameter.type], "lb": parameter.low, "ub": parameter.high}


class Hebo(Peer):
    def __init__(self, space, seed, process):
        self._coding, self._process = Coding(space), process
        self._failures, self._results = Failures(), []
        parameters = self._coding.parameters.items()
        self._send(space=[{"name": name} | declared(p) for name, p in parameters], seed=seed)

    def _send(self, **request):
        print(json.dumps(request), file=self._process.stdin, flush=True)

    def ask(self):
        self._send(results=self._results)
        self._results = []
        if not (answer := self._process.stdout.readline()):
            raise RuntimeError("HEBO's process has ended; its error is above")
        codes = json.loads(answer)
        return Job(self._coding.decode(codes.__getitem__), codes)

    def tell(self, job, feedback):
        """A failure counts as the worst result so far. Before any, HEBO drops its infinity."""
        self._failures.note(None, feedback)
        told = self._failures.worst if feedback.failed and self._failures.worst else feedback
        self._results.append((job.handle, told.loss))

    def add(self, params, fidelity, feedback):
        self.tell(Job(params, self._coding.centre() | self._coding.encode(params)), feedback)


def hebo(problem, seed, python):
    require_plain(problem, "HEBO")
    return Adapter(Hebo(problem.space, seed, worker(python)), problem, seed, RETRIES)


def run(job, python):
    """HEBO's trials, in the place of the optimiser that ``job`` was planned for."""
    spec, seed = job.spec, job.seed
    objective = build(spec.objective, seed=seed, folder=None)
    if objective.problem.noisy:
        raise SystemExit("a table's values are taken as the truth, so no objective may be noisy")
    if spec.shared_design or spec.workers > 1 or spec.max_time or job.history or job.related:
        raise SystemExit("HEBO is run from a cold start, on one worker and without a deadline")
    recipe = {"_target_": f"{__name__}.hebo", "python": python}
    session = Session(Header(objective.problem, recipe, seed), spec.budget)
    search(session, SimulatedWorkers(objective, session.history, seed))
    return pd.DataFrame(
        {"trial": result.trial.id, "value": result.outcome.value, "origin": result.trial.origin}
        for result in session.history.results
    )


def measure(study, python, seeds, table, overrides):
    arguments = [f"study={study}", *overrides, "optimizer=random", f"seeds={seeds}"]
    settings = compose.study(parse_arguments(arguments))
    plan, table = make_plan(settings), table or Path("results", Path(study).stem, "hebo.csv")
    table.parent.mkdir(parents=True, exist_ok=True)
    kept = pd.read_csv(table, usecols=["objective", "seed"]).to_numpy() if table.exists() else []
    done = set(map(tuple, kept))
    for entry in sorted(plan.entries, key=lambda entry: entry.seed):
        if (entry.objective, entry.seed) in done:
            continue
        trials = run(plan.jobs[entry.journal], python)
        trials = trials.assign(objective=entry.objective, optimizer="hebo", seed=entry.seed)
        with table.open("a") as file:  # in one write, so that a kill leaves no part of a run
            file.write(trials.to_csv(index=False, header=not file.tell(), lineterminator="\n"))
        print(f"{entry.objective}, seed {entry.seed}: {len(trials)} trials", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study")
    parser.add_argument("python")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--table", type=Path)
    measure(**vars(parser.parse_intermixed_args()))
