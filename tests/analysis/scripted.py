"""Studies whose every value and time is dictated, so that the right answers are known."""

from dataclasses import dataclass, field, replace
from itertools import repeat

import numpy as np

from bolab.core.problem import Problem
from bolab.core.records import Result, Trial
from bolab.core.space import Space
from bolab.store.journal import seal
from bolab.store.manifest import Entry, Manifest
from bolab.store.run import Ending, Header, Machine, to_record

LINE = Problem(Space({"x": {"type": "float", "low": 0, "high": 1e6}}), optimum=0.0)


@dataclass
class Script:
    """One run. Each trial follows the last, unless ``events`` says otherwise."""

    optimizer: str
    values: list
    seed: int = 0
    objective: str = "f"
    problem: Problem = LINE
    params: list | None = None
    predictions: list | None = None
    origin: str = "random"
    overhead: float = 0.0
    seconds: float = 1.0
    budget: float | None = None
    reason: str | None = "budget"
    machine: str = "one"
    workers: int = 1
    events: list | None = None
    entry: dict = field(default_factory=dict)
    recipe: dict = field(default_factory=dict)

    def records(self):
        yield Header(self.problem, {}, self.seed, self.recipe, self.workers)
        yield Machine(self.machine)
        yield from self.events or ()
        settings = self.params or [{"x": float(i)} for i in range(len(self.values))]
        rows = zip(self.values, settings, self.predictions or repeat(None), strict=False)
        for number, (value, params, prediction) in enumerate(rows):
            timing = {"overhead": self.overhead, "prediction": prediction}
            trial = Trial(number, params, None, (), self.origin, **timing)
            yield trial
            yield Result(trial, replace(self.problem.outcome(value), seconds=self.seconds))
        if self.reason:
            yield Ending(self.reason, self.budget or len(self.values))


def write_study(folder, scripts, **manifest):
    (folder / "journal").mkdir(parents=True, exist_ok=True)
    entries = []
    for script in scripts:
        labels = {name: getattr(script, name) for name in ("objective", "optimizer", "seed")}
        name = f"journal/{repr(tuple(labels.values())).encode().hex()[-200:]}.jsonl"
        (folder / name).write_bytes(b"".join(seal(to_record(e)) for e in script.records()))
        budget = script.budget or len(script.values)
        entries.append(Entry(**{"journal": name, "budget": budget} | labels | script.entry))
    Manifest(runs=entries, **manifest).write(folder)
    return folder


def random_study(seed, objectives=2):
    """Close rivals on seeds that differ far more than they do, with ties, failures and gaps."""
    rng = np.random.default_rng(seed)
    names, seeds, scripts = "abcd"[: rng.integers(2, 5)], rng.choice([1, 4, 8, 10]), []
    for objective in "fgh"[:objectives]:
        problem = Problem(LINE.space, str(rng.choice(["minimize", "maximize"])), metric="score")
        offsets, digits = rng.normal(size=seeds) * rng.choice([0, 5]), rng.choice([0, 3])
        for name in names:
            skill, length = rng.normal() * rng.choice([0.2, 4]), rng.choice([5, 5, 9])
            style = {"origin": "model", "overhead": 0.3} if name == "a" else {"overhead": 0.001}
            for run in range(seeds - (seeds > 4 and rng.random() < 0.2)):
                values = (offsets[run] + skill + rng.normal(size=length)).round(digits).tolist()
                values = [None] * length if rng.random() < 0.04 else values
                timing = {"seconds": rng.uniform(0.5, 2)} | style
                scripts.append(Script(name, values, run, objective, problem, **timing))
    return scripts


def race(baseline_budget, seeds=8, **baseline):
    """A model that reaches 1/40.5 in 10 trials, at 0.3 s a suggestion, against 1/n after n trials.

    The baseline needs 41 trials to pass it, so the two break even where 41 T = 10 T + 3 s.
    """
    model = [1.0] * 9 + [1 / 40.5]
    falling = [1 / n for n in range(1, baseline_budget + 1)]
    return [
        script
        for seed in range(seeds)
        for script in (
            Script("model", model, seed, origin="model", overhead=0.3),
            Script("random", falling, seed, **baseline),
        )
    ]
