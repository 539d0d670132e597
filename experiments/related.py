"""Regret after 15 trials with earlier searches on other tasks, on families that chose nothing.

python experiments/related.py [--seeds 2] [--arms PATTERN] [--release SRC] [--baybe PYTHON]

Each earlier search is 40 trials of Optuna's TPE. ``--release`` names the ``src`` folder of 0.2.0,
whose cold start is the baseline, and ``--baybe`` the Python of an environment that has BayBE.
Runs that regrets.csv holds are not run again.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import zlib
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from reference import ratios
from scipy import stats

from bolab.config.compose import optimizer_recipe, single
from bolab.config.variants import tasks_of
from bolab.core.recipe import build
from bolab.core.related import best_settings
from bolab.data.related import RelatedReader, sources
from bolab.runtime.loop import search
from bolab.runtime.session import Session
from bolab.runtime.simulated import SimulatedWorkers
from bolab.store.run import Header

FOLDER = Path("results/related")
MARKS, RUN = (10, 15), ["objective", "seed", "arm"]
#: For each family, the tasks that are searched, among the first 24 that may be earlier ones.
SEARCHED = {"rbv2_xgboost": slice(12), "xgboost": slice(None), "aryl_halides": slice(0, None, 2)}
#: The slow peers run on the first seed alone, and Optuna's GP on every third task.
SLOW = ("optuna_gp", "baybe")
ARMS = [
    *("random", "cold", "related misleading", "related unrelated", "baybe 1", "baybe 5"),
    *(f"{way} {count}" for way in ("related", "enqueued", "optuna_gp") for count in (1, 5, 20)),
]
recipe_of = cache(optimizer_recipe)


@cache
def family(name):
    recipe = single([f"objective={name}"])["objective"]
    return recipe, tasks_of(recipe)[:24]


@cache
def objective(name, task):
    return build(family(name)[0] | {"task": task}, seed=0)


def searched(name, task, optimizer, seed, budget, problem=None, related=(), first=()):
    own = objective(name, task)
    session = Session(Header(problem or own.problem, recipe_of(optimizer), seed), budget)
    session.relate(related)
    for params in first:
        session.enqueue(params)
    search(session, SimulatedWorkers(own, session.history, seed))
    return session.history


@cache
def earlier(name, task, worst):
    """One search's table, kept on disk. With ``worst`` it sought the worst setting."""
    path = FOLDER / "earlier" / f"{name}-{task}{'-worst' * worst}.json"
    if not path.exists():
        problem = objective(name, task).problem
        if worst:
            problem = replace(problem, direction="minimize" if problem.sign < 0 else "maximize")
        seed = zlib.crc32(str(task).encode())
        results = searched(name, task, "optuna_tpe", seed, 40, problem).results
        sign = -1 if worst else 1
        rows = [r.trial.params | {"value": sign * r.outcome.value} for r in results]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(rows))
    return pd.DataFrame(json.loads(path.read_text()))


def bowl(problem, rng):
    """A search of a function that has nothing to do with the task."""
    space = problem.space
    units, centre, weights = space.sample(40, rng), rng.random(space.dim), rng.random(space.dim)
    values = problem.sign * np.nansum((weights * (units - centre)) ** 2, axis=1)
    return pd.DataFrame(map(space.decode, np.nan_to_num(units))).assign(value=values)


def tables(name, task, seed, kind):
    rng = np.random.default_rng([seed, zlib.crc32(str(task).encode())])
    others = [each for each in family(name)[1] if each != task]
    if kind == "unrelated":
        return [bowl(objective(name, task).problem, rng) for _ in range(3)]
    if kind == "misleading":
        return [earlier(name, others[place], True) for place in rng.permutation(5)[:3]]
    chosen = rng.permutation(len(others))[: int(kind)] if int(kind) <= len(others) else []
    return [earlier(name, others[place], False) for place in chosen]


def regrets(name, task, seed, arm):
    """At each of ``MARKS``; None where the family has too few tasks."""
    way, _, kind = arm.partition(" ")
    problem, keys = objective(name, task).problem, {}
    if kind:
        if not (given := tables(name, task, seed, kind)):
            return None
        searches = RelatedReader(problem).read(sources(given))
        best = best_settings(searches, problem.space)
        keys = {"related": searches} if way == "related" else {"first": best}
    optimizer = way if way in ("random", "optuna_gp") else "gp_ei"
    history = searched(name, task, optimizer, seed, max(MARKS), **keys)
    return [problem.regret(history.incumbents[mark - 1].value) for mark in MARKS]


def rows_of(name, task):
    own = objective(name, task)
    return [params | {"value": own.score(params).quality} for params in own.problem.space.rows]


def of_baybe(python, arm):
    name = "aryl_halides"
    tasks = family(name)[1][SEARCHED[name]]
    cases = [
        {
            "rows": rows_of(name, task),
            "earlier": [table.to_dict("records") for table in tables(name, task, 0, arm[-1])],
        }
        for task in tasks
    ]
    command = [python, Path(__file__).with_name("related_baybe.py")]
    done = subprocess.run(
        command, input=json.dumps(cases), text=True, stdout=subprocess.PIPE, check=True
    )
    for task, best in zip(tasks, json.loads(done.stdout), strict=True):
        yield f"{name} {task}", 0, arm, objective(name, task).problem.regret(best), np.nan


def of_release(source, seeds):
    """It has no families of tables, so each task of those is a table of its own."""
    with tempfile.TemporaryDirectory() as scratch:
        labels, entries = [], []
        for name, part in SEARCHED.items():
            for task in family(name)[1][part]:
                entry = {"name": name, "overrides": [f"objective.task={task}"]}
                if (problem := objective(name, task).problem).space.rows:
                    stem = Path(scratch, f"task{len(labels)}")
                    pd.DataFrame(rows_of(name, task)).to_csv(f"{stem}.csv", index=False)
                    keys = {"table": f"{stem}.csv", "target": "value"}
                    keys |= {"direction": problem.direction, "space": problem.space.to_dict()}
                    Path(f"{stem}.yaml").write_text(json.dumps(keys))
                    entry = {"name": f"{stem}.yaml"}
                entries.append(entry | {"label": f"t{len(labels)}"})
                labels.append(f"{name} {task}")
        study = {"objective": entries, "optimizer": "gp_ei", "seeds": seeds, "budget": max(MARKS)}
        Path(scratch, "study.yaml").write_text(json.dumps(study))
        command = [sys.executable, "-m", "bolab", "run", "study=./study.yaml", "output=o", "jobs=1"]
        subprocess.run(command, cwd=scratch, env=os.environ | {"PYTHONPATH": source}, check=True)
        trials = pd.read_csv(Path(scratch, "o/trials.csv"))
    for (label, seed), run in trials.groupby(["objective", "seed"]):
        at = [run["regret"].iloc[mark - 1] for mark in MARKS]
        yield labels[int(re.match(r"t(\d+)", label)[1])], seed, "release", *at


def measure(options):
    path, columns = FOLDER / "regrets.csv", [*RUN, *map(str, MARKS)]
    rows = list(pd.read_csv(path).itertuples(index=False)) if path.exists() else []
    done, arms = {row[:3] for row in rows}, [arm for arm in ARMS if re.match(options.arms, arm)]

    def keep(found):
        rows.extend(found)
        table = pd.DataFrame(map(tuple, rows), columns=columns).drop_duplicates(RUN, keep="last")
        table.sort_values(RUN).to_csv(path, index=False, float_format="%.5g")

    FOLDER.mkdir(parents=True, exist_ok=True)
    if options.release:
        keep(of_release(options.release, options.seeds))
    for arm in (arm for arm in arms if options.baybe and arm.startswith("baybe")):
        keep(of_baybe(options.baybe, arm))
    for seed in range(options.seeds):
        for name, part in SEARCHED.items():
            for place, task in enumerate(family(name)[1][part]):
                label, left_out = f"{name} {task}", SLOW if seed or place % 3 else "baybe"
                due = [arm for arm in arms if not arm.startswith(left_out)]
                due = [arm for arm in due if (label, seed, arm) not in done]
                found = {arm: regrets(name, task, seed, arm) for arm in due}
                keep((label, seed, arm, *at) for arm, at in found.items() if at)
    return pd.read_csv(path).set_index(RUN)


def headline(table):
    """Ratios of regret after 15 trials, and the gain in yield after 10, on the runs both have."""
    regret = pd.concat({15: table["15"].unstack("arm").dropna(axis=1, how="all")}, names=["at"])
    groups = {name: f"^{name} " for name in SEARCHED}
    found = pd.concat(ratios(regret, arm, groups) for arm in regret.columns.drop("random"))
    is_baseline = found["over"] == "enqueued " + found["optimizer"].str.removeprefix("related ")
    rows = [found[found["over"].isin(["release", "cold"]) | is_baseline]]
    yields = -table["10"].unstack("arm")
    for count in (count for count in (1, 5) if f"baybe {count}" in yields):
        pair = {"optimizer": f"related {count}", "over": f"baybe {count}"}
        gaps = (yields[pair["optimizer"]] - yields[pair["over"]]).dropna()
        low, high = stats.ttest_1samp(gaps, 0).confidence_interval()
        gain = {"runs": len(gaps), "more_yield": gaps.mean(), "low": low, "high": high}
        rows.append(pd.DataFrame([{"at": 10, "objectives": "aryl_halides"} | pair | gain]))
    return pd.concat(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--arms", default="")
    parser.add_argument("--release")
    parser.add_argument("--baybe")
    measured = measure(parser.parse_args())
    if {"random", "cold", "release"} <= set(measured.index.get_level_values("arm")):
        summary = headline(measured)
        summary.to_csv(FOLDER / "headline.csv", index=False, float_format="%.3g")
        print(summary.to_string(index=False, float_format="{:.2f}".format))
