"""How often a search's report blames an idle parameter, and how often it finds a real one.

python benchmarks/importance.py [--optimizer random] [--trials 15 30 60] [--seeds 10]

An idle parameter is blamed if it is given 5% or more. A real one is found if it is said to matter.
"""

import argparse
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import bolab
from bolab.analysis.surrogate import MATTERS, ResponseSurface
from bolab.core.problem import Problem
from bolab.core.space import Space

UNIT = {"type": "float", "low": 0, "high": 1}
RATE = {"type": "float", "low": 1e-5, "high": 1, "log": True}
KIND = {"type": "categorical", "choices": ["p", "q", "r"]}
DEPTH = {"type": "int", "low": 1, "high": 8}


def branin(a: float, b: float) -> float:
    x, y = 15 * a - 5, 15 * b
    return (y - 0.1292 * x * x + 1.5915 * x - 6) ** 2 + 9.602 * math.cos(x) + 10


#: The real parameters, the idle ones, the function of the real ones, and the noise.
CASES: dict[str, tuple[dict[str, Any], list[Any], Callable[..., float], float]] = {
    "noise": ({}, [UNIT] * 3, lambda: 0.0, 1),
    "bowl": ({"a": UNIT, "b": UNIT}, [UNIT], lambda a, b: (a - 0.3) ** 2 + (b - 0.6) ** 2 / 2, 0),
    "noisy bowl": ({"a": UNIT}, [UNIT, DEPTH], lambda a: (a - 0.3) ** 2, 0.03),
    "branin": ({"a": UNIT, "b": UNIT}, [UNIT, KIND], branin, 0),
    "training": (
        {"rate": RATE, "kind": KIND},
        [UNIT, DEPTH, KIND],
        lambda rate, kind: (math.log10(rate) + 3) ** 2 / 4 + (kind != "q") + 50 * (rate > 0.3),
        0.05,
    ),
}
#: No choice in the method was made on these.
HELD_OUT: dict[str, tuple[dict[str, Any], list[Any], Callable[..., float], float]] = {
    "step": ({"a": UNIT}, [UNIT, UNIT], lambda a: float(a > 0.4), 0.1),
    "saddle": ({"a": UNIT, "b": UNIT}, [UNIT, DEPTH], lambda a, b: (a - 0.5) * (b - 0.5), 0.005),
    "kink": ({"a": UNIT, "n": DEPTH}, [UNIT] * 6, lambda a, n: abs(a - 0.7) + 1 / n, 0.02),
    "noise in six": ({}, [UNIT, RATE, KIND, DEPTH, UNIT, UNIT], lambda: 0.0, 1),
}


def search(case: tuple[Any, ...], optimizer: str, trials: int, seed: int) -> tuple[Problem, Any]:
    real, idle, function, noise = case
    space, rng = real | {f"idle{i}": p for i, p in enumerate(idle)}, np.random.default_rng(seed)
    tuner = bolab.Tuner(space, optimizer=optimizer, seed=seed)
    for _ in range(trials):
        trial = tuner.ask()
        tuner.tell(trial, function(*(trial.params[name] for name in real)) + noise * rng.normal())
    return Problem(Space(space)), tuner.trials


def verdicts(problem: Problem, trials: pd.DataFrame) -> list[dict[str, Any]]:
    began, surface = time.process_time(), ResponseSurface.of(problem, trials)
    effects = {effect.parameter: effect for effect in (surface.effects if surface else ())}
    rows = []
    for name in problem.space.names:
        matters = name in effects and effects[name].verdict == MATTERS
        if name.startswith("idle"):
            rows += [{"idle blamed": matters and effects[name].importance >= 0.05}]
            rows += [{"idle said to matter": matters}]
        else:
            rows += [{"real found": matters}]
    return [*rows, {"seconds": time.process_time() - began}]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--optimizer", default="gp_ei")
    parser.add_argument("--trials", type=int, nargs="+", default=[15, 30, 60])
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
