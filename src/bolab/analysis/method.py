"""How a run chose its trials, as a paragraph for a paper.

It is made from the stored recipe alone: nothing that the recipe names is imported. Settings are
quoted from the recipe, and constants are left to docs/gp.md.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from bolab.core.clock import format_duration
from bolab.core.history import stopping_pays
from bolab.core.names import with_names
from bolab.core.problem import Problem
from bolab.core.recipe import is_recipe
from bolab.core.records import SHARED
from bolab.store.migrations import FORMAT, RELEASES
from bolab.store.run import Run

#: Each is filled in with its recipe's settings.
_SCHEDULERS = {
    "bolab:FullBudget": "",
    "bolab:GPLocal": "Local steps take turns with the acquisition, more often while they improve: "
    "each goes to the minimum of a quadratic fitted near the best result or, where none can be "
    "fitted, to the acquisition's maximum in a trust region. They are left out under noise.",
    "bolab:GPHalving": "Trials are stopped early, on at most {levels} rungs a factor of {eta} "
    "apart. One model spans settings and fidelities, and each step starts a new setting or takes "
    "a paused one further, whichever promises the most gain at the full fidelity for its cost. "
    "If the lowest rung proves of no use, all later trials run in full.",
    "bolab:successive_halving": "Successive halving (Jamieson and Talwalkar 2016) starts settings "
    "at a low fidelity, and promotes the best one in {eta} to {eta} times that fidelity.",
    "bolab:hyperband": "Hyperband (Li et al. 2018) runs successive halving from each starting "
    "fidelity in turn, and promotes the best one setting in {eta}.",
    "bolab:top_k": "Settings are screened at the lowest fidelity, and the best {k} run in full.",
    "bolab:ASHA": "Asynchronous successive halving (Li et al. 2020) promotes a setting once it "
    "ranks in the top 1/{eta} of its rung.",
    "bolab:StoppingASHA": "Asynchronous successive halving, in the stopping variant (Klein et al. "
    "2020), ends a trial at a rung unless it ranks in the top 1/{eta} there.",
    "bolab:MedianRule": "The median rule (Golovin et al. 2017) stops a trial whose best report is "
    "worse than the median of the running means of at least {peers} finished trials.",
}
_SEARCHERS = {
    "bolab:RandomSearcher": "Settings are drawn uniformly at random",
    "bolab:SobolSearcher": "Settings follow a scrambled Sobol sequence",
    "bolab:GridSearcher": "Settings lie on an even grid that is sized by the budget",
}
#: What each peer is, and the package whose version is quoted.
_PEERS = {
    "bolab:optuna.full_budget": ("Optuna", "optuna"),
    "bolab:optuna.hyperband": ("Optuna with its HyperbandPruner", "optuna"),
    "bolab:ax.full_budget": ("Ax's default generation strategy", "ax-platform"),
    "bolab:smac.full_budget": ("SMAC's HyperparameterOptimizationFacade", "smac"),
    "bolab:smac.gaussian_process": ("SMAC's BlackBoxFacade", "smac"),
    "bolab:smac.multi_fidelity": ("SMAC's MultiFidelityFacade", "smac"),
    "bolab:dehb.multi_fidelity": ("DEHB", "dehb"),
    "bolab:flaml.blend_search": ("FLAML's BlendSearch", "flaml"),
    "bolab:cma.full_budget": ("CMA-ES with restarts", "cma"),
    "bolab:cobyqa.full_budget": ("COBYQA with restarts", "cobyqa"),
    "bolab:pybads.full_budget": ("PyBADS with restarts", "pybads"),
}
#: Parts that have a plainer name than that of their class.
_PARTS = {
    "bolab:Forest": "a forest of extremely randomised trees",
    "bolab:GittinsIndex": "the Pandora's box Gittins index",
    "bolab:LogEIPerSecond": "log expected improvement per predicted second",
    "bolab:Uniform": "independent uniform points",
    "bolab:YeoJohnson": "the likeliest of several Yeo-Johnson transforms",
    "bolab:optuna.population_size": "in proportion to the budget",
    "botorch.acquisition.ExpectedImprovement": "expected improvement",
    "botorch.acquisition.LogExpectedImprovement": "log expected improvement",
    "botorch.acquisition.ProbabilityOfImprovement": "the probability of improvement",
    "botorch.acquisition.UpperConfidenceBound": "the upper confidence bound",
    "botorch.generation.MaxPosteriorSampling": "one posterior draw, as in Thompson sampling",
    "gpytorch.kernels.MaternKernel": "a Matérn kernel",
    "gpytorch.kernels.RBFKernel": "an RBF kernel",
    "scipy.stats.qmc.LatinHypercube": "a Latin hypercube",
    "scipy.stats.qmc.Sobol": "scrambled Sobol points",
}
_LIBRARIES = {"botorch": "BoTorch", "gpytorch": "GPyTorch", "optuna": "Optuna", "scipy": "SciPy"}
#: The settings of ``optimizer.model`` that bolab's own GP fits unless they are given.
_FITTED = {"noise": "noise variance", "outputscale": "output scale", "mean": "prior mean"}

#: A recipe's settings. Each is removed as it is described, so that none can go unmentioned.
Settings = dict[str, Any]


def method(run: Run, max_time: float | None, versions: Mapping[str, str]) -> str | None:
    """``versions`` are those of the run's manifest. None for a run from elsewhere."""
    if not is_recipe(run.header.optimizer):
        return None
    older = [release for release in run.releases if release != RELEASES[FORMAT]]
    then = (
        f"by bolab {' and '.join(older)}, whose method may differ from today's. See the manual of "
        "that release, and the settings in the first line of the run's journal."
    )
    if older == run.releases:
        return f"The trials were chosen {then}"
    sentences = [*_optimizer(run, max_time, versions), *_conditions(run, max_time)]
    if older:
        sentences.insert(0, f"The first trials were chosen {then} The rest were chosen as follows.")
    if "bolab" in versions:
        sentences.append(f"It was run with bolab {versions['bolab']}.")
    return " ".join(filter(None, sentences))


def _optimizer(run: Run, max_time: float | None, versions: Mapping[str, str]) -> Iterator[str]:
    settings, problem = with_names(run.header.optimizer), run.header.problem
    target, searcher = settings.pop("_target_"), settings.get("searcher")
    if target in _PEERS:
        yield from _peer(target, settings, problem, versions)
    elif target == "bolab:TuRBO":
        yield from _turbo(settings, run)
    elif target in _SCHEDULERS and is_recipe(searcher):
        settings = settings.pop("searcher") | settings
        kind, scheduler = settings.pop("_target_"), _SCHEDULERS[target]
        own = {key: settings.pop(key) for key in [*settings] if f"{{{key}}}" in scheduler}
        if kind == "bolab:GPSearcher":
            yield from _gp(settings, run, max_time)
        elif kind == "bolab:StockSearcher":
            yield from _stock(settings)
        else:
            if not settings.get("stream"):  # the usual sequence for a seed
                settings.pop("stream", None)
            text = _SEARCHERS.get(kind) or f"Settings are proposed by {_name(kind)}"
            yield f"{text}{_arguments(settings)}."
            settings = {}
        yield scheduler.format_map(defaultdict(lambda: "(the default)", own))
        if own and not stopping_pays(run.history.startup):
            yield "Start-up took most of a trial's time, so later trials ran in full."
        elif not own and problem.fidelity and target in ("bolab:FullBudget", "bolab:GPLocal"):
            yield "Every trial runs at the full fidelity."
        if rest := _arguments(settings):
            yield f"It has further settings{rest}."
    else:
        yield f"Trials are chosen by {_name(target)}{_arguments(settings)}."
    if run.history.handed and _target(searcher) != "bolab:GPSearcher":
        yield "The best settings of searches on related tasks are tried first."


def _peer(
    target: str, settings: Settings, problem: Problem, versions: Mapping[str, str]
) -> Iterator[str]:
    (name, package), retries = _PEERS[target], settings.pop("retries", None)
    if not (problem.fidelity and problem.fidelity.reports):
        settings.pop("pruner", None)  # it has nothing to act on
    version = f", in {package} {versions[package]}" if package in versions else ""
    yield f"Trials are chosen by {name}{_arguments(settings)}{version}."
    if retries is not None and not problem.noisy:
        yield (
            f"A repeated setting is answered for free up to {retries} times in a row, and then a "
            "random setting stands in."
        )


def _turbo(settings: Settings, run: Run) -> Iterator[str]:
    problem, workers = run.header.problem, run.header.workers
    yield (
        "Trials are chosen by bolab's implementation of TuRBO-1 (Eriksson et al. 2019). Each "
        f"restart begins with a Latin hypercube of {settings['initial'] or 2 * problem.space.dim} "
        "trials. A Gaussian process with a Matérn 5/2 kernel and ARD is then fitted to that "
        "restart's standardised values, and each trial is the best of one posterior draw over "
        "Sobol candidates in a box around the best result. The box's length starts at 0.8, doubles "
        "up to 1.6 after three successes in a row, and halves after max(4, d) failures in a row; "
        "below 2^-7 the search restarts. As in the authors' code, that tolerance is at least four, "
        "and a success improves on the best value by 0.1%. Unlike in the paper, the model's "
        "hyperparameters have log-normal priors in place of bounds, integers are rounded, and the "
        "search also restarts when the box offers no new setting."
    )
    if workers > 1:
        yield (
            f"Every {workers} results count as one batch, which succeeds if any of them does, and "
            f"the tolerance of failures is divided by {workers}."
        )
    if problem.fidelity:
        yield "Every trial runs at the full fidelity."


def _design(settings: Settings) -> str:
    points = _part(settings.pop("design", None) or {"_target_": "scipy.stats.qmc.Sobol"})
    centre = "the centre of the space, and then " if settings.pop("centre", False) else ""
    return f"The initial design has {settings.pop('initial', 'a few')} trials: {centre}{points}."


def _stock(settings: Settings) -> Iterator[str]:
    yield _design(settings)
    kernel, gain = _kernel(settings.pop("kernel", None)), _part(settings.pop("acquisition", None))
    search = {key: settings.pop(key, None) for key in ("num_restarts", "raw_samples")}
    yield f"At every later step, BoTorch's SingleTaskGP is fitted afresh, with {kernel}."
    yield f"The next trial maximises {gain}, by BoTorch's optimize_acqf{_arguments(search)}."


def _gp(settings: Settings, run: Run, max_time: float | None) -> Iterator[str]:
    problem, model = run.header.problem, dict(settings.pop("model", None) or {})
    has_one_metric, is_own = len(problem.metrics) == 1, not is_recipe(model)
    goes_on_while_flat = has_one_metric and not settings.get("design")
    yield _design(settings)
    if goes_on_while_flat:
        yield "It goes on while most results tie for the best."
    yield _scale(settings.pop("warp", None), model, has_one_metric)
    is_robust = model.pop("robust", False) and has_one_metric and is_own
    yield _model(model, settings.pop("kernel", None))
    if is_robust:
        yield "A poor result among good ones may be an outlier, and gets a fitted noise of its own."
    if run.history.related:
        shapes = " and shape the GP's mean and kernel" if is_own else ""
        yield f"Searches on related tasks suggest the first trials in place of the design{shapes}."
    yield from _score(settings, problem)
    if settings.pop("deadline", True) is not None and max_time:
        yield (
            "Where trials' times are known, a further GP models them: settings that are unlikely "
            "to end by the deadline come last, and a gain is weighed against the time it takes."
        )
    if settings.pop("check_noise", False) and not problem.noisy:
        yield "If the model suspects noise, the best setting may be run once more to test for it."
    if run.header.workers > 1:
        yield "The acquisition allows for the trials that are still running."


def _scale(warp: Any, model: Settings, has_one_metric: bool) -> str:
    steps, cap = [], model.pop("cap", None)
    if _target(warp) == "bolab:LogGap" and has_one_metric:
        steps.append("warped by the logarithm of their gap to the best plus an offset")
    elif _target(warp) == "bolab:LogGap":
        steps.append("warped by the likeliest of five maps (the identity, or one of four asinh)")
    elif _target(warp) != "bolab:Identity":
        steps.append(f"warped by {_part(warp)}")
    if cap and has_one_metric:
        steps.append(f"capped at the worse quartile plus {cap} times its gap to the best")
    if model.pop("standardize", False):
        steps.append("standardised")
    values = "The values" if has_one_metric else "Each metric has its own model, and its values"
    return f"{values} are {', then '.join(steps) or 'modelled as they are'}."


def _model(model: Settings, kernel: Any) -> str:
    if is_recipe(model):
        if model["_target_"].startswith(("bolab:", "botorch.")):  # these take none of them
            model = {key: value for key, value in model.items() if key not in _FITTED}
        return f"The model is {_part(model)}{f', with {_kernel(kernel)}' if kernel else ''}."
    fixed = [f"the {_FITTED.get(k, k)} is fixed at {v}" for k, v in model.items() if v is not None]
    but = f", except that {' and '.join(fixed)}" if fixed else ""
    return (
        f"The model is a Gaussian process (GP) with {_kernel(kernel)}. Its hyperparameters are "
        f"fitted by gradient steps towards their maximum a posteriori{but}."
    )


def _kernel(kernel: Any) -> str:
    recipe = dict(kernel) if is_recipe(kernel) else {}
    has_trend = recipe.pop("trend", False)
    ard = "" if "_args_" in recipe else " with ARD" if recipe.pop("ard", True) else " without ARD"
    trend = ", plus a trend of a slope for each parameter and one quadratic bowl"
    return f"{_part(recipe)}{ard}{trend if has_trend else ''}"


def _score(settings: Settings, problem: Problem) -> Iterator[str]:
    gain = _part(settings.pop("acquisition", None))
    if problem.other_goals:
        goals = " and ".join(goal.metric for goal in problem.goals)
        gain = f"the expected hypervolume improvement in {goals}"
    grid = (settings.pop("search", None) or {}).get("grid")
    where = f" on a grid of {grid} steps along each parameter" if grid else ""
    yield f"After the design, a new setting is chosen by maximising {gain}{where}."
    if problem.limits:
        limits = " and ".join(map(str, problem.limits))
        yield (
            f"That gain is weighted by the probability that {limits} (Gardner et al. 2014), "
            "which alone counts until a result is feasible."
        )


def _conditions(run: Run, max_time: float | None) -> Iterator[str]:
    """What holds under any optimiser."""
    header, trials = run.header, run.history.trials.values()
    origins = [*(trial.origin for trial in trials), *(waiting.origin for waiting in run.queue)]
    if any(trial.imported for trial in trials):
        yield "The search starts from earlier results, which cost none of its budget."
    if shared := origins.count(SHARED):
        yield (
            f"The first {shared} trials are a Sobol design that all optimisers share; they run in "
            "full, and count towards any initial design."
        )
    if header.problem.space.defaults:
        yield "The first trial has the default values that the problem declares."
    if header.batch > 1:
        yield f"Trials run in synchronous rounds of {header.batch}."
    elif header.workers > 1:
        yield f"Trials run asynchronously on {header.workers} workers."
    if max_time:
        yield f"The search has a deadline of {format_duration(max_time)}."


def _target(recipe: Any) -> str | None:
    return recipe["_target_"] if is_recipe(recipe) else None


def _name(target: str) -> str:
    """Of a class. One of the user's own keeps its module, but not the folders above it."""
    if library := _LIBRARIES.get(target.partition(".")[0]):
        return _PARTS.get(target) or f"{library}'s {target.rpartition('.')[2]}"
    return _PARTS.get(target) or target.replace("\\", "/").rpartition("/")[2]


def _part(value: Any) -> str:
    if is_recipe(value):
        return _name(str(value["_target_"])) + _arguments(value)
    if isinstance(value, list):
        return f"[{', '.join(map(_part, value))}]"
    return json.dumps(value, ensure_ascii=False, default=repr)


def _arguments(recipe: Mapping[str, Any]) -> str:
    words = [*map(_part, recipe.get("_args_", []))]
    words += [f"{key} = {_part(v)}" for key, v in recipe.items() if not str(key).startswith("_")]
    return f" ({', '.join(words)})" if words else ""
