"""What each part of gp_ei and gp_halving is worth: python experiments/ablation.py [PART ...]

Each part is left out on the kind of problem that it is for. None of these problems was used to
choose a default. The figure is the regret without the part over the regret with it, on the same
seeds, so above 1 the part pays. Parts that are not named keep their published rows.
"""

import shlex
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from reference import ratios

from bolab.compare.job import one_thread
from bolab.config.compose import single
from bolab.core.recipe import build
from bolab.runtime.loop import search
from bolab.runtime.session import Session
from bolab.runtime.simulated import SimulatedWorkers
from bolab.searchers.gp import gaussian_process
from bolab.store.run import Header

FOLDER = Path("results/ablation")


def tasks(objective: str, names: str, keys: str = "") -> list[str]:
    return [f"objective={objective} objective.task={name} {keys}" for name in names.split()]


def awkward(task: str) -> list[str]:
    shapes = [("branin", 2), ("ackley", 2), ("ackley", 3), ("hartmann", 3), ("hartmann", 6)]
    keys = [f"objective.landscape={name} objective.dim={dim}" for name, dim in shapes]
    return [args for each in keys for args in tasks("awkward", task, each)]


class Kind(NamedTuple):
    objectives: list[str]
    seeds: int
    optimizer: str
    end: str


LCBENCH = "167168 167184 167185 167190 167200 167201 168329 168868 189873 189906"
XGBOOST = tasks("rbv2_xgboost", "6 32 1049 1053 1462 1494 40981 41143")
MORE_XGBOOST = tasks(
    "rbv2_xgboost",
    "40496 40498 40499 40536 40668 40670 40701 40900 40923 40927 40966 40975 40978 40979 40982 "
    "40983 40984 40994 40996 41138 41142 41146 41150 41156 41157 41159 41161 41162 41163",
)
HPOLIB = tasks("hpolib", "parkinsons_telemonitoring slice_localization")
HPOBENCH = tasks("hpobench", "blood_transfusion credit_g phoneme segment")


def bbob(names: str, *dims: int) -> list[str]:
    return [args for dim in dims for args in tasks("bbob", names, f"objective.dim={dim}")]


KINDS = {
    "lcbench": Kind(tasks("lcbench", LCBENCH), 30, "gp_ei", "budget=15"),
    "short searches": Kind(XGBOOST + HPOLIB, 60, "gp_ei", "budget=10"),
    "grids": Kind(HPOLIB + HPOBENCH, 100, "gp_ei", "budget=20"),
    "corner": Kind(awkward("corner"), 60, "gp_ei", "budget=15"),
    "xgboost": Kind(XGBOOST, 38, "gp_ei", "budget=20"),
    "more xgboost": Kind(MORE_XGBOOST, 20, "gp_ei", "budget=20"),
    "real tasks": Kind(tasks("lcbench", LCBENCH) + XGBOOST + HPOLIB, 30, "gp_ei", "budget=50"),
    "many dimensions": Kind(bbob("2 4 7 11 13 15 16 18 22 23 24", 20), 30, "gp_ei", "budget=15"),
    "losses over many decades": Kind(bbob("2 11 13", 2, 3, 5) + HPOLIB, 30, "gp_ei", "budget=30"),
    "diverging runs": Kind(awkward("diverging"), 24, "gp_ei", "budget=40"),
    "undeclared noise": Kind(awkward("noise"), 100, "gp_ei", "budget=40"),
    "plateau": Kind(awkward("plateau"), 60, "gp_ei", "budget=25"),
    "useless rungs": Kind(
        tasks("lcbench", LCBENCH, "objective.mislead=1"), 30, "gp_halving", "budget=15"
    ),
    "rough rungs": Kind(bbob("2 7 13 15 22", 2, 3), 30, "gp_halving", "budget=20"),
}


class Part(NamedTuple):
    kind: str
    #: What leaves it out: overrides, or other values for names in bolab's modules.
    overrides: str = ""
    patches: tuple[tuple[str, object], ...] = ()


def either_way(value: object) -> dict:
    return {False: value, True: value}


GP, HALVING = "searchers.gp", "optimizers.gp_halving"
#: The priors of a space without unordered choices, for every space.
WITHOUT_CHOICES = tuple(
    (f"{GP}.gaussian_process.{name}", either_way(getattr(gaussian_process, name)[False]))
    for name in ("_OUTPUTSCALE", "_TREND")
)
#: The lengthscale prior of a fine parameter, for coarse ones too.
WITHOUT_COARSE = ((f"{GP}.gaussian_process._IF_COARSE", 1),)
PARTS = {
    "trend": Part("lcbench", "optimizer.kernel.trend=false"),
    "trend_corner": Part("corner", "optimizer.kernel.trend=false"),
    "cap": Part("diverging runs", "optimizer.model.cap=null"),
    "warp": Part("real tasks", "optimizer/warp=none"),
    "warp_wide": Part("losses over many decades", "optimizer/warp=none"),
    "centre": Part("lcbench", "optimizer.centre=false"),
    "centre_short": Part("short searches", "optimizer.centre=false"),
    "centre_wide": Part("many dimensions", "optimizer.centre=false"),
    "choices": Part("xgboost", patches=WITHOUT_CHOICES),
    "coarse_lengthscale": Part("xgboost", patches=WITHOUT_COARSE),
    "coarse_more": Part("more xgboost", patches=WITHOUT_COARSE),
    "coarse_grids": Part("grids", patches=WITHOUT_COARSE),
    "robust": Part("diverging runs", "optimizer.model.robust=false"),
    "check_noise": Part("undeclared noise", "optimizer.check_noise=false"),
    "plateau_design": Part("plateau", patches=((f"{GP}.design._on_a_plateau", lambda _: False),)),
    "full_every": Part("useless rungs", patches=((f"{HALVING}._FULL_EVERY", np.inf),)),
    "trust": Part("useless rungs", patches=(("optimizers.trust._agreement", lambda *_: 0.0),)),
    "rough": Part("rough rungs", patches=((f"{HALVING}._ROUGH_LIMIT", np.inf),)),
}


@cache
def config(args: str) -> dict:
    return single(shlex.split(args))


def regret(args: str, seed: int) -> float:
    """The true regret of one search's answer, or NaN."""
    keys = config(args)
    objective = build(keys["objective"], seed=seed)
    session = Session(Header(objective.problem, keys["optimizer"], seed), keys["budget"])
    ending = search(session, SimulatedWorkers(objective, history := session.history, seed))
    answer = history.best if ending.recommended is None else history.trials[ending.recommended]
    return objective.problem.regret(objective.score(answer.params).quality) if answer else np.nan


@cache
def regrets(kind: str, overrides: str = "", part: str | None = None) -> pd.Series:
    objectives, seeds, optimizer, end = KINDS[kind]
    choice = (
        overrides if overrides.startswith("optimizer=") else f"optimizer={optimizer} {overrides}"
    )
    with one_thread(), ExitStack() as stack:
        for name, value in PARTS[part].patches if part else ():
            stack.enter_context(patch(f"bolab.{name}", value))
        runs = [(objective, seed) for objective in objectives for seed in range(seeds)]
        found = {run: regret(f"{run[0]} {choice} {end}", run[1]) for run in runs}
    return pd.Series(found).rename_axis(["objective", "seed"])


def measure(name: str) -> pd.DataFrame:
    kind, overrides, _ = PARTS[name]
    columns = {"with": regrets(kind), "without": regrets(kind, overrides, name)}
    table = pd.DataFrame(columns | {"random": regrets(kind, "optimizer=random")})
    worst = table.max(axis=1).groupby("objective").transform("max")
    table = pd.concat({0: table.apply(lambda column: column.fillna(worst))}, names=["at"])
    row = ratios(table, "without").query("over == 'with'")
    return row[["runs", "regret", "low", "high"]].assign(part=name, kind=kind, end=KINDS[kind].end)


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[1:] or PARTS:
        row, file = measure(name).set_index(["part", "kind", "end"]), FOLDER / "headline.csv"
        print(row.to_string(header=False, float_format="{:.3g}".format), flush=True)
        others = [pd.read_csv(file, index_col=[0, 1, 2])] if file.exists() else []
        table = pd.concat([*others, row])
        table[~table.index.duplicated(keep="last")].to_csv(file, float_format="%.4g")
