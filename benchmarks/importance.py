"""How often a search's report blames an idle parameter, and how often it finds a real one.

python benchmarks/importance.py [--optimizer random] [--trials 8 13 30] [--seeds 10]

A parameter is blamed, or found, if it is said to matter, with a share of 5% or more.
The advice should call the results noise in the cases of that name, and in no other.
"""

import argparse
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import bolab
from bolab.analysis.histories import history_of
from bolab.analysis.reports import no_reports
from bolab.core.constraints import parse_constraints
from bolab.core.problem import Problem
from bolab.core.space import Space
from bolab.insight.effects import LITTLE, MATTERS
from bolab.report.search.findings import Findings

UNIT = {"type": "float", "low": 0, "high": 1}
RATE = {"type": "float", "low": 1e-5, "high": 1, "log": True}
KIND = {"type": "categorical", "choices": ["p", "q", "r"]}
NAME = {"type": "categorical", "choices": list("abcdef")}
FLAG = {"type": "categorical", "choices": [False, True]}
DEPTH = {"type": "int", "low": 1, "high": 8}


def branin(a: float, b: float) -> float:
    x, y = 15 * a - 5, 15 * b
    return (y - 0.1292 * x * x + 1.5915 * x - 6) ** 2 + 9.602 * math.cos(x) + 10


@dataclass(frozen=True)
class Case:
    real: dict[str, Any]
    #: They are named idle0, idle1 and so on.
    idle: list[Any]
    #: Of the real parameters that are active. NaN is a failed trial.
    function: Callable[..., float]
    noise: float
    constraints: tuple[str, ...] = ()


CASES = {
    "noise": Case({}, [UNIT] * 3, lambda: 0.0, 1),
    "bowl": Case(
        {"a": UNIT, "b": UNIT}, [UNIT], lambda a, b: (a - 0.3) ** 2 + (b - 0.6) ** 2 / 2, 0
    ),
    "noisy bowl": Case({"a": UNIT}, [UNIT, DEPTH], lambda a: (a - 0.3) ** 2, 0.03),
    "steep U": Case(
        {"rate": RATE, "a": UNIT},
        [DEPTH, UNIT],
        lambda rate, a: (math.log10(rate) + 2.2) ** 2 + a / 2,
        0.02,
    ),
    "branin": Case({"a": UNIT, "b": UNIT}, [UNIT, KIND], branin, 0),
    "training": Case(
        {"rate": RATE, "kind": KIND},
        [UNIT, DEPTH, KIND],
        lambda rate, kind: (math.log10(rate) + 3) ** 2 / 4 + (kind != "q") + 50 * (rate > 0.3),
        0.05,
    ),
    "mixture": Case(
        {"part": UNIT, "heat": UNIT, "kind": KIND},
        [UNIT, UNIT, UNIT, DEPTH, RATE],
        lambda part, heat, kind: 4 * (part - 0.4) ** 2 + (heat - 0.7) ** 2 + 0.3 * (kind == "p"),
        0.02,
        ("part + idle0 + idle1 == 1",),
    ),
    "two parts of three": Case(
        {"a": UNIT, "b": UNIT, "heat": UNIT},
        [UNIT, UNIT, KIND, DEPTH, RATE],
        lambda a, b, heat: 3 * (a - 0.5) ** 2 + 2 * (b - 0.2) ** 2 + heat / 3,
        0.01,
        ("a + b + idle0 == 1",),
    ),
    "linear blend": Case(
        {"a": UNIT, "b": UNIT},
        [UNIT, UNIT, KIND],
        lambda a, b: 2 * a + b,
        0.02,
        ("a + b + idle0 == 1",),
    ),
    "one part of two": Case(
        {"a": UNIT, "heat": UNIT},
        [UNIT, DEPTH],
        lambda a, heat: (a - 0.3) ** 2 + heat / 4,
        0.01,
        ("a + idle0 == 1",),
    ),
    "ordered": Case(
        {"a": UNIT}, [UNIT, UNIT, KIND], lambda a: abs(a - 0.35), 0.01, ("a <= idle0",)
    ),
    "branches": Case(
        {"kind": KIND, "a": UNIT | {"when": {"kind": ["p"]}}, "rate": RATE},
        [UNIT | {"when": {"kind": ["p"]}}, DEPTH | {"when": {"kind": ["q", "r"]}}, UNIT],
        lambda kind, rate, a=0.9: (a - 0.2) ** 2 + (kind == "r") + (math.log10(rate) + 2) ** 2 / 6,
        0.02,
    ),
    "choices": Case(
        {"kind": KIND, "name": NAME},
        [KIND, NAME, FLAG, UNIT],
        lambda kind, name: "pqr".index(kind) + "dbfaec".index(name) / 3,
        0.1,
    ),
    "failing": Case(
        {"a": UNIT, "rate": RATE},
        [UNIT, DEPTH, FLAG],
        lambda a, rate: math.nan if rate > 0.03 else (a - 0.6) ** 2 - math.log10(rate) / 8,
        0.01,
    ),
}
#: No choice in the method was made on these.
HELD_OUT = {
    "step": Case({"a": UNIT}, [UNIT, UNIT], lambda a: float(a > 0.4), 0.1),
    "lopsided U": Case(
        {"rate": RATE},
        [UNIT, DEPTH],
        lambda rate: 0.1 + 2 / (1 + 3e3 * rate) + 8 * rate**1.5,
        0.01,
    ),
    "saddle": Case(
        {"a": UNIT, "b": UNIT}, [UNIT, DEPTH], lambda a, b: (a - 0.5) * (b - 0.5), 0.005
    ),
    "kink": Case({"a": UNIT, "n": DEPTH}, [UNIT] * 6, lambda a, n: abs(a - 0.7) + 1 / n, 0.02),
    "noise in six": Case({}, [UNIT, RATE, KIND, DEPTH, UNIT, UNIT], lambda: 0.0, 1),
    "four parts": Case(
        {"part": UNIT, "n": DEPTH},
        [UNIT, UNIT, UNIT, KIND],
        lambda part, n: -math.exp(-20 * (part - 0.3) ** 2) * n / (n + 2),
        0.02,
        ("part + idle0 + idle1 + idle2 == 1",),
    ),
    "idle mixture": Case(
        {"heat": UNIT, "kind": KIND},
        [UNIT, UNIT, UNIT, RATE, FLAG, DEPTH],
        lambda heat, kind: math.sin(5 * heat) + 0.5 * (kind == "r"),
        0.05,
        ("idle0 + idle1 + idle2 == 1",),
    ),
    "ratio of parts": Case(
        {"a": UNIT, "b": UNIT, "n": DEPTH},
        [UNIT, UNIT, FLAG],
        lambda a, b, n: (a / (a + b + 0.2) - 0.4) ** 2 + 0.1 / n,
        0.005,
        ("a + b + idle0 + idle1 == 1",),
    ),
    "capped": Case(
        {"n": DEPTH, "a": UNIT},
        [DEPTH, UNIT],
        lambda n, a: math.nan if a < 0.15 else a / 2 + 1 / n,
        0.01,
        ("n * idle0 <= 16",),
    ),
    "switch": Case(
        {"flag": FLAG, "rate": RATE | {"when": {"flag": [True]}}},
        [UNIT | {"when": {"flag": [False]}}, NAME | {"when": {"flag": [True]}}, UNIT, UNIT],
        lambda flag, rate=1.0: abs(math.log10(rate) + 3.5),
        0.05,
    ),
}


def search(case: Case, optimizer: str, trials: int, seed: int) -> tuple[Problem, pd.DataFrame]:
    space = case.real | {f"idle{i}": parameter for i, parameter in enumerate(case.idle)}
    tuner = bolab.Tuner(space, optimizer=optimizer, seed=seed, constraints=case.constraints)
    rng = np.random.default_rng(seed)
    for _ in range(trials):
        trial = tuner.ask()
        used = {name: value for name, value in trial.params.items() if name in case.real}
        tuner.tell(trial, case.function(**used) + case.noise * rng.normal())
    constraints, _ = parse_constraints(case.constraints, space)
    return Problem(Space(space, constraints=constraints)), tuner.trials


def verdicts(problem: Problem, trials: pd.DataFrame) -> list[dict[str, Any]]:
    began, history = time.process_time(), history_of(problem, trials, no_reports())
    findings = Findings(history, history.best)
    found = {effect.parameter: effect.verdict for effect in findings.effects}
    matter = {name for name, verdict in found.items() if verdict == MATTERS}
    idle = {name for name in problem.space.names if name.startswith("idle")}
    rows: list[dict[str, Any]] = [
        {"idle blamed" if name in idle else "real found": name in matter}
        for name in problem.space.names
    ]
    rows += [{"real dismissed": found.get(n) == LITTLE} for n in set(problem.space.names) - idle]
    return [
        *rows,
        {
            "any idle blamed": bool(idle & matter),
            "called noise": findings.is_noise,
            "seconds": time.process_time() - began,
        },
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--optimizer", default="gp_ei")
    parser.add_argument("--trials", type=int, nargs="+", default=[8, 13, 30])
    parser.add_argument("--seeds", type=int, default=10)
    args, rows = parser.parse_args(), []
    for name, case in (CASES | HELD_OUT).items():
        for seed in range(args.seeds):
            problem, trials = search(case, args.optimizer, max(args.trials), seed)
            for count in args.trials:
                labels = {"held out": name in HELD_OUT, "case": name, "trials": count}
                rows += [labels | row for row in verdicts(problem, trials.head(count))]
    table = pd.DataFrame(rows).set_index(["held out", "case", "trials"]).astype(float)
    for levels in (["case", "trials"], ["held out", "trials"]):
        print(table.groupby(levels, sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
