"""What a suggestion costs, beside the peers, on one thread.

    python benchmarks/suggestion.py [SECTION ...] [--seeds 4] [--smoke]

Needs the optuna and suites extras. Times drift between machines, so read the ratios.
"""

import argparse
import itertools
import resource
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, geometric_mean, median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import optuna
import torch
from threadpoolctl import threadpool_limits

import bolab
from bolab.config.compose import optimizer_recipe, single
from bolab.core.parameters import Choice
from bolab.core.recipe import build
from bolab.runtime.loop import search
from bolab.runtime.session import Session
from bolab.runtime.simulated import SimulatedWorkers
from bolab.store.journal import Journal
from bolab.store.run import Header

PROBLEMS = {
    "branin": ["objective=branin"],
    "hartmann6": ["objective=hartmann6"],
    "levy10": ["objective=levy", "objective.dim=10"],
    "mixed": ["objective=mixed"],
    "hpolib": ["objective=hpolib"],
    "nasbench201": ["objective=nasbench201"],
}
EIGHT_D = ["objective=levy", "objective.dim=8"]
#: Optuna's GPSampler through its own ask and tell, with nothing of bolab between.
DIRECT = "optuna_direct"


class DirectOptuna:
    """As much of ``bolab.Tuner`` as the sections call."""

    def __init__(self, problem: Any, seed: int) -> None:
        self._parameters = problem.space.parameters
        sampler = optuna.samplers.GPSampler(seed=seed)
        self._study = optuna.create_study(direction=problem.direction, sampler=sampler)

    def ask(self) -> argparse.Namespace:
        trial = self._study.ask()
        params = {name: self._suggest(trial, name, p) for name, p in self._parameters.items()}
        return argparse.Namespace(params=params, number=trial.number)

    @staticmethod
    def _suggest(trial: optuna.Trial, name: str, p: Any) -> Any:
        if not isinstance(p, Choice):
            if p.type == "int":
                return trial.suggest_int(name, int(p.low), int(p.high), log=p.log)
            return trial.suggest_float(name, p.low, p.high, log=p.log)
        if p.type == "ordinal":
            return p.choices[trial.suggest_int(name, 0, len(p.choices) - 1)]
        return trial.suggest_categorical(name, p.choices)

    def tell(self, trial: argparse.Namespace, value: float) -> None:
        self._study.tell(trial.number, value)


def make_objective(args: list[str], seed: int) -> Any:
    return build(single(args)["objective"], seed=seed)


def drive(
    name: str,
    objective: Any,
    seed: int,
    trials: int,
    added: int = 0,
    clock: Callable[[], float] = time.perf_counter,
) -> tuple[float, float]:
    """Seconds a suggestion, with ``add``, ``ask`` and ``tell`` on the clock; and the regret."""
    problem, space = objective.problem, objective.problem.space
    earlier = map(space.decode, np.random.default_rng(seed).random((added, space.dim)))
    rows = [(params, objective.score(params).quality) for params in earlier]
    tuner: Any
    if name == DIRECT:
        tuner = DirectOptuna(problem, seed)
    else:
        tuner = bolab.Tuner(space.to_dict(), problem.direction, seed, optimizer=name)
    regrets, began = [], clock()
    for params, value in rows:
        tuner.add(params, value)
    for _ in range(trials):
        trial = tuner.ask()
        began -= clock()
        value = objective.score(trial.params).quality
        regrets.append(problem.regret(value))
        began += clock()
        tuner.tell(trial, value)
    return (clock() - began) / trials, min(regrets)


def warm_up(names: list[str]) -> None:
    for name in names:
        drive(name, make_objective(PROBLEMS["branin"], 0), 0, 12)


def large(seeds: int, scale: float) -> None:
    added = int(5000 * scale)
    warm_up(["gp_ei"])
    seconds, _ = drive("gp_ei", make_objective(EIGHT_D, 0), 0, 5, added)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"gp_ei, five suggestions after {added:,} results in 8-D: {seconds:.2f} s each")
    print(f"peak memory of the process: {peak:,.0f} MB")


def runs(seeds: int, scale: float) -> None:
    """Regret is floored at a thousandth of random search's, so that no zero decides a mean."""
    names, trials = ["gp_ei", "optuna_gp", DIRECT, "botorch_stock"], max(int(50 * scale), 12)
    warm_up(names)
    print(f"{trials}-trial runs, {seeds} seeds: ms a suggestion / geometric-mean regret")
    print(f"{'':18}" + "".join(f"{name:>22}" for name in names))
    table = []
    for label, args in PROBLEMS.items():
        objectives = [make_objective(args, seed) for seed in range(seeds)]
        # Seed by seed, so that a drift in the machine's speed falls on every optimiser alike.
        found = np.array(
            [[drive(n, o, s, trials) for n in ["random", *names]] for s, o in enumerate(objectives)]
        )
        floor = max(median(found[:, 0, 1]) / 1000, 1e-12)
        row = [
            (fmean(t), geometric_mean(r.clip(floor))) for t, r in found[:, 1:].transpose(1, 2, 0)
        ]
        table.append(row)
        heading = f"{label} ({objectives[0].problem.space.dim}-D)"
        print(
            f"{heading:18}" + "".join(f"{1e3 * t:>11.1f} / {r:<8.3g}" for t, r in row), flush=True
        )
    ratios = np.exp(np.log(np.array(table) / np.array(table)[:, :1]).mean(axis=0))
    print(f"{'times gp_ei':18}" + "".join(f"{t:>11.2f} / {r:<8.3g}" for t, r in ratios))


def dimensions(seeds: int, scale: float) -> None:
    """In CPU time, with the two taking turns, so that the ratio holds on a busy machine."""
    warm_up(["gp_ei", DIRECT])
    print("50-trial runs on Levy: ms a suggestion for gp_ei and Optuna's GP, and their ratio")
    for dim in (2, 5, 9, 10, 20, 50):
        spent = {"gp_ei": 0.0, DIRECT: 0.0}
        for seed, name in itertools.product(range(seeds), spent):
            objective = make_objective(["objective=levy", f"objective.dim={dim}"], seed)
            seconds, _ = drive(
                name, objective, seed, max(int(50 * scale), 12), 0, time.process_time
            )
            spent[name] += 1e3 * seconds / seeds
        ours, theirs = spent.values()
        print(f"{dim:>3}-D{ours:>9.1f}{theirs:>9.1f}{theirs / ours:>9.1f}", flush=True)


def added(seeds: int, scale: float) -> None:
    warm_up(["gp_ei", "optuna_gp"])
    print("five suggestions in 8-D, adding and the first fit included: s a suggestion")
    for count in (int(200 * scale), int(1000 * scale)):
        ours, theirs = np.median(
            [
                [
                    drive(n, make_objective(EIGHT_D, s), s, 5, count)[0]
                    for n in ("gp_ei", "optuna_gp")
                ]
                for s in range(seeds)
            ],
            axis=0,
        )
        print(
            f"after {count:,}: gp_ei {ours:.3f}, optuna_gp {theirs:.3f}, {theirs / ours:.1f} times"
        )


def framework(seeds: int, scale: float) -> None:
    objective, trials = make_objective(PROBLEMS["hartmann6"], 0), int(5000 * scale)
    seconds = median(drive("random", objective, seed, trials)[0] for seed in range(seeds))
    print(f"random search through Tuner, 6-D: {1e3 * seconds:.3f} ms a trial")


def simulation(seeds: int, scale: float) -> None:
    objective = make_objective(PROBLEMS["branin"], 0)
    print("one run on Branin with 16 simulated workers, the journal and the objective included")
    for name, usual in [("random", 10_000), ("asha", 2_000)]:
        for budget in (usual * scale, 10 * usual * scale):
            header = Header(objective.problem, optimizer_recipe(name), seed=0, workers=16)
            with TemporaryDirectory() as folder:
                session = Session(header, budget, Journal(Path(folder, "run.jsonl"), durable=False))
                began = time.perf_counter()
                with session.exclusive():
                    workers = SimulatedWorkers(objective, session.history, 0, header.workers)
                    search(session, workers, lambda trial: objective.score(trial.params))
                seconds, count = time.perf_counter() - began, len(session.history.results)
            print(f"{name:8}{count:>9,} evaluations, {count / seconds:,.0f} a second")


# ``large`` is first, because a process's peak memory never falls.
SECTIONS: dict[str, Callable[[int, float], None]] = {
    section.__name__: section for section in (large, runs, dimensions, added, framework, simulation)
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Time suggestions beside the peers.")
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--smoke", action="store_true", help="a tenth of the size, with one seed")
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"no section {min(unknown)!r}; choose from {', '.join(SECTIONS)}")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for name, section in SECTIONS.items():
            if name in (args.sections or SECTIONS):
                print(f"\n{name}")
                section(*((1, 0.1) if args.smoke else (args.seeds, 1.0)))


if __name__ == "__main__":
    main()
