"""Several goals, and limits on metrics: regret and the cost of a suggestion, beside Optuna's GP.

    python benchmarks/tradeoffs.py DATA goals|limits tuning|held_out [--seeds 4] [OVERRIDE ...]

DATA is a folder with the tables named below. Regret is the hypervolume missing from the true
front, or the gap of the best feasible value, after 50 trials. With --cache, a peer's runs are kept
there; leave it out to time both in one process. Needs the optuna and suites extras.
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import hpo_benchmarks
import moocore
import numpy as np
import optuna
import pandas as pd
import torch
from botorch import test_functions
from threadpoolctl import threadpool_limits

from bolab.config.compose import optimizer_recipe
from bolab.core.incumbent import undominated
from bolab.core.problem import Goal, Limit, Problem
from bolab.core.space import Params, Space
from bolab.runtime.session import Session
from bolab.store.run import Header

TRIALS = 50


@dataclass
class Task:
    problem: Problem
    evaluate: Callable[[Params], dict[str, float]]
    #: From the ``(n, goals)`` losses of a run's feasible results.
    regret: Callable[[np.ndarray], float]


def missing(reference: np.ndarray, most: float, losses: np.ndarray) -> float:
    return 1 - moocore.hypervolume(losses, ref=reference) / most if len(losses) else 1.0


def gap(best: float, typical: float, losses: np.ndarray) -> float:
    return min((losses.min() - best) / (typical - best), 1.0) if len(losses) else 1.0


def problem_of(space: Space, goals: list[Goal], limits: list[Limit]) -> Problem:
    first, *rest = goals
    keys = {"other_goals": tuple(rest), "limits": tuple(limits)}
    return Problem(space, first.direction, metric=first.metric, **keys)


def function(name: str, best: float | None = None, power: float = 1.0, **keys: int) -> Task:
    """``power`` bends the inputs, for a function whose optimum lies at the centre."""
    modules = test_functions.multi_objective, test_functions.synthetic
    test = next(getattr(module, name) for module in modules if hasattr(module, name))(**keys)
    (low, high), count = test.bounds, getattr(test, "num_constraints", 0)
    goals = [Goal(f"f{i}", "minimize") for i in range(getattr(test, "num_objectives", 1))]
    limits = [Limit(f"slack{i}", ">=", 0.0) for i in range(count)]
    space = Space({f"x{i}": {"type": "float", "low": 0, "high": 1} for i in range(test.dim)})

    def values(units: torch.Tensor) -> np.ndarray:
        points = (low + units**power * (high - low)).clamp(low, high)
        points[:, test.discrete_inds] = points[:, test.discrete_inds].round()
        slack = [test.evaluate_slack_true(points)] if count else []
        return torch.cat([test.evaluate_true(points).view(len(points), -1), *slack], 1).numpy()

    def evaluate(params: Params) -> dict[str, float]:
        row = values(torch.tensor([[params[n] for n in space.names]], dtype=torch.float64))[0]
        return {part.metric: float(x) for part, x in zip([*goals, *limits], row, strict=True)}

    if len(goals) > 1:
        regret = partial(missing, test.ref_point.numpy(), test.max_hv)
    else:
        sample = values(torch.from_numpy(np.random.default_rng(0).random((200_000, test.dim))))
        typical = np.median(sample[(sample[:, 1:] >= 0).all(1), 0])
        regret = partial(gap, test.optimal_value if best is None else best, typical)
    return Task(problem_of(space, goals, limits), evaluate, regret)


def table(frame: pd.DataFrame, settings: list[str], goals: str, **shares: float) -> Task:
    """``goals`` are columns, with ``+`` for one to maximise. ``shares`` limit columns at quantiles:
    0.2 keeps the lowest fifth, and -0.2 the highest."""
    wanted = [Goal(g.lstrip("+"), "maximize" if "+" in g else "minimize") for g in goals.split()]
    limits = [
        Limit(name, "<=" if share > 0 else ">=", float(frame[name].quantile(share % 1)))
        for name, share in shares.items()
    ]
    frame = frame.groupby(settings, as_index=False).mean(numeric_only=True)
    spec = {}
    for name in settings:
        choices = sorted(frame[name].unique().tolist())
        kind = "categorical" if isinstance(choices[0], str) else "ordinal"
        spec[name] = {"type": kind, "choices": choices}
    rows = frame[settings].to_dict("records")
    whole = len(rows) == np.prod([len(entry["choices"]) for entry in spec.values()])
    space = Space(spec, None if whole and len(rows) > 5000 else rows)
    problem = problem_of(space, wanted, limits)
    numbers = frame[list(problem.metrics)].to_dict("records")
    found = {space.key(row): metrics for row, metrics in zip(rows, numbers, strict=True)}
    losses = feasible_losses(problem, numbers)
    if len(wanted) > 1:
        front = losses[undominated(losses)]
        reference = front.max(0) + 0.1 * np.ptp(front, axis=0)
        regret = partial(missing, reference, moocore.hypervolume(front, ref=reference))
    else:
        regret = partial(gap, losses.min(), np.median(losses))
    return Task(problem, lambda params: found[space.key(params)], regret)


def feasible_losses(problem: Problem, results: list[dict[str, float]]) -> np.ndarray:
    kept = (r for r in results if all(limit.holds(r[limit.metric]) for limit in problem.limits))
    return np.array([[goal.sign * r[goal.metric] for goal in problem.goals] for r in kept])


def hpolib(task: str, goals: str, **shares: float) -> Task:
    bench = hpo_benchmarks.HPOLib(task)
    levels = bench.search_space
    rows = [
        {name: levels[name][int(index)] for name, index in zip(levels, key, strict=True)}
        | {metric: sum(runs) / len(runs) for metric, runs in entry.items()}
        for key, entry in bench._dataset.items()
    ]
    return table(pd.DataFrame(rows), list(levels), goals, **shares)


def tasks(data: Path) -> dict[tuple[str, str], dict[str, Callable[[], Task]]]:
    def csv(name: str, count: int, goals: str, **shares: float) -> Callable[[], Task]:
        frame = pd.read_csv(data / f"{name}.csv").drop(columns="new_index", errors="ignore")
        return partial(table, frame, list(frame)[:count], goals, **shares)

    arylation, b1 = partial(csv, "experiments_yield_and_cost", 5), partial(csv, "dataset_B1", 4)
    lipids, redox = partial(csv, "lnp3", 5), partial(csv, "redoxmers", 4)
    somali, swahili = (partial(csv, f"translation_{code}-en", 6) for code in ("so", "sw"))
    return {
        ("goals", "tuning"): {
            "BraninCurrin": partial(function, "BraninCurrin"),
            "DTLZ2": partial(function, "DTLZ2", power=1.7, dim=6),
            "VehicleSafety": partial(function, "VehicleSafety"),
            "ZDT1": partial(function, "ZDT1", dim=5),
            "arylation": arylation("+yield cost"),
            "lipids": lipids("+drug_loading +encap_efficiency particle_diameter"),
            "somali": somali("+bleu decode_seconds"),
            "parkinsons": partial(hpolib, "parkinsons_telemonitoring", "val_loss model_size"),
        },
        ("goals", "held_out"): {
            "ZDT3": partial(function, "ZDT3", dim=4),
            "Penicillin": partial(function, "Penicillin"),
            "CarSideImpact": partial(function, "CarSideImpact"),
            "ConstrainedBraninCurrin": partial(function, "ConstrainedBraninCurrin"),
            "B1": b1("+objective_conversion +objective_selectivity"),
            "redoxmers": redox("abs_lam_diff ered gsol"),
            "swahili": swahili("+bleu decode_seconds"),
            "slice": partial(hpolib, "slice_localization", "val_loss train_time"),
        },
        ("limits", "tuning"): {
            "Gramacy": partial(function, "ConstrainedGramacy"),
            "Hartmann": partial(function, "ConstrainedHartmann", dim=6),
            "PressureVessel": partial(function, "PressureVessel"),
            "Spring": partial(function, "TensionCompressionString"),
            "arylation": arylation("+yield", cost=0.2),
            "lipids": lipids("+drug_loading", particle_diameter=0.15),
            "somali": somali("+bleu", decode_seconds=0.25),
            "parkinsons": partial(hpolib, "parkinsons_telemonitoring", "val_loss", model_size=0.1),
        },
        ("limits", "held_out"): {
            # By SLSQP; it is below the optimum that BoTorch states.
            "WeldedBeam": partial(function, "WeldedBeamSO", best=1.587077),
            "SpeedReducer": partial(function, "SpeedReducer"),
            "HartmannSmooth": partial(function, "ConstrainedHartmannSmooth", dim=6),
            "Keane": partial(function, "KeaneBumpFunction", dim=2),
            "B1": b1("+objective_selectivity", objective_conversion=-0.2),
            "redoxmers": redox("ered", abs_lam_diff=0.25, gsol=0.4),
            "swahili": swahili("+bleu", parameters=0.2),
            "protein": partial(hpolib, "protein_structure", "val_loss", train_time=0.15),
        },
    }


def ours(task: Task, seed: int, recipe: dict) -> tuple[list[dict[str, float]], float]:
    """A run's results, and the CPU seconds of its suggestions."""
    session = Session(Header(task.problem, recipe, seed))
    results, seconds, _ = [], 0.0, session.optimizer
    for _ in range(TRIALS):
        began = time.process_time()
        trial = session.ask()
        seconds += time.process_time() - began
        results.append(task.evaluate(trial.params))
        session.tell(trial.id, task.problem.outcome(results[-1]))
    return results, seconds


def optunas(task: Task, seed: int) -> tuple[list[dict[str, float]], float]:
    """In place of a setting that was tried, or is not in a table, it gets the nearest new one."""
    problem, space, kinds = task.problem, task.problem.space, optuna.distributions
    study = optuna.create_study(
        directions=[goal.direction for goal in problem.goals],
        sampler=optuna.samplers.GPSampler(seed=seed),
    )
    ranges = {
        name: kinds.FloatDistribution(0, 1)
        if p.type == "float"
        else kinds.IntDistribution(0, p.size - 1)
        if p.type == "ordinal"
        else kinds.CategoricalDistribution(range(p.size))
        for name, p in space.free.items()
    }
    rng, results, seconds = np.random.default_rng(seed), [], 0.0
    left = None
    if space.is_finite:
        rows = list(space.settings())
        left = np.array([[p.values().index(row[n]) for n, p in space.free.items()] for row in rows])
        left = left.astype(float)
    for _ in range(TRIALS):
        began = time.process_time()
        trial = study.ask(ranges)
        seconds += time.process_time() - began
        params = trial.params
        if left is not None:
            distances = np.abs(left - [params[name] for name in ranges]).sum(1)
            row = int((distances + rng.random(len(left)) / 2).argmin())
            study.tell(trial, state=optuna.trial.TrialState.FAIL)  # which its samplers ignore
            study.enqueue_trial(dict(zip(ranges, map(int, left[row]), strict=True)))
            trial, params, left[row] = study.ask(ranges), rows[row], np.inf
        results.append(metrics := task.evaluate(params))
        for limit in problem.limits:
            trial.set_constraint(str(limit), limit.sign * (metrics[limit.metric] - limit.bound))
        study.tell(trial, [metrics[goal.metric] for goal in problem.goals])
    return results, seconds


def floor(task: Task) -> float:
    """A thousandth of random search's median regret, so that one exact hit decides nothing."""
    runs = (ours(task, seed, optimizer_recipe("random"))[0] for seed in range(9))
    return np.median([task.regret(feasible_losses(task.problem, run)) for run in runs]) / 1000


def cached(path: Path | None, run: Callable[[], tuple]) -> tuple:
    if path is None:
        return run()
    if not path.exists():
        path.write_text(json.dumps(run()))
    return tuple(json.loads(path.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("kind", choices=["goals", "limits"])
    parser.add_argument("problems", choices=["tuning", "held_out"])
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--cache", type=Path)
    args = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    optuna.logging.disable_default_handler()
    torch.set_num_threads(1)
    lines, recipe = {}, optimizer_recipe("gp_ei", args.overrides)
    for name, make in tasks(args.data)[args.kind, args.problems].items():
        task, runs = make(), {"bolab": [], "optuna": []}
        for seed in range(args.seeds):
            path = args.cache and args.cache / f"{args.kind}-{name}-{seed}.json"
            runs["optuna"].append(cached(path, partial(optunas, task, seed)))
            runs["bolab"].append(ours(task, seed, recipe))
        lines[name], least = (line := {}), floor(task)
        for who, own in runs.items():
            regrets = [task.regret(feasible_losses(task.problem, results)) for results, _ in own]
            line[who] = geometric_mean(max(regret, least) for regret in regrets)
            line[f"{who} ms"] = 1e3 * np.mean([seconds for _, seconds in own]) / TRIALS
        line["regret ratio"] = line["bolab"] / line["optuna"]
        line["times faster"] = line["optuna ms"] / line["bolab ms"]
    lines["geometric mean"] = pd.DataFrame(lines).apply(geometric_mean, axis=1)
    print(pd.DataFrame(lines).T.to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
