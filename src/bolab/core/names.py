"""The public name of each part of bolab, by which stored folders refer to it.

A name never changes. When a class moves or is renamed, only its path here does.
"""

from collections.abc import Callable, Mapping
from typing import Any

_MODULES = {
    "engines.dask": "DaskEngine",
    "engines.local": "LocalEngine",
    "objectives.awkward": "Awkward",
    "objectives.distorted": "Distorted",
    "objectives.estimator": "EstimatorObjective",
    "objectives.manual": "ManualObjective",
    "objectives.program.command": "CommandObjective",
    "objectives.program.function": "FunctionObjective",
    "objectives.suites.bbob": "Bbob",
    "objectives.suites.curves": "Curves",
    "objectives.suites.families": "Family",
    "objectives.suites.grids": "Grid",
    "objectives.suites.laboratory": "Arylation Materials TaskSet Tradeoffs",
    "objectives.suites.yahpo": "Yahpo",
    "objectives.synthetic": "Conditional Continuous LearningRate Mixed",
    "objectives.table": "TableObjective",
    "optimizers.asha": "ASHA",
    "optimizers.full_budget": "FullBudget",
    "optimizers.gp_halving": "GPHalving",
    "optimizers.gp_local": "GPLocal",
    "optimizers.halving": "hyperband successive_halving top_k",
    "optimizers.peers.ax": "ax.full_budget",
    "optimizers.peers.cma": "cma.full_budget",
    "optimizers.peers.cobyqa": "cobyqa.full_budget",
    "optimizers.peers.dehb": "dehb.multi_fidelity",
    "optimizers.peers.flaml": "flaml.blend_search",
    "optimizers.peers.optuna": "optuna.full_budget optuna.hyperband optuna.population_size",
    "optimizers.peers.pybads": "pybads.full_budget",
    "optimizers.peers.smac": "smac.full_budget smac.gaussian_process smac.multi_fidelity",
    "optimizers.stopping": "MedianRule StoppingASHA",
    "optimizers.turbo": "TuRBO",
    "searchers.gp.cost": "GittinsIndex LogEIPerSecond",
    "searchers.gp.design": "Uniform",
    "searchers.gp.forest": "Forest",
    "searchers.gp.searcher": "GPSearcher",
    "searchers.gp.stock": "StockSearcher",
    "searchers.gp.warps": "Identity LogGap YeoJohnson",
    "searchers.grid": "GridSearcher",
    "searchers.random": "RandomSearcher",
    "searchers.sobol": "SobolSearcher",
}
#: From a public name, such as ``bolab:GPSearcher``, to where it is defined today.
PATHS = {
    f"bolab:{name}": f"bolab.{module}.{name.rpartition('.')[2]}"
    for module, names in _MODULES.items()
    for name in names.split()
}
_NAMES = {path: name for name, path in PATHS.items()}
#: The keys of a recipe that name code.
CODE_KEYS = ("_target_", "benchmark")


def map_code(value: Any, change: Callable[[str], object]) -> Any:
    """A recipe with ``change`` applied to each name of code in it, however deep."""
    if isinstance(value, list):
        return [map_code(item, change) for item in value]
    if not isinstance(value, Mapping):
        return value
    return {
        key: change(item)
        if key in CODE_KEYS and "_target_" in value and isinstance(item, str)
        else map_code(item, change)
        for key, item in value.items()
    }


def with_names(recipe: Any) -> Any:
    return map_code(recipe, lambda path: _NAMES.get(path, path))


def with_paths(recipe: Any) -> Any:
    return map_code(recipe, lambda name: PATHS.get(name, name))


def public_name(path: str) -> str | None:
    """Of the part of bolab that a path ends in, whichever module held it then."""
    words = path.split(".")
    endings = (f"bolab:{'.'.join(words[-count:])}" for count in (2, 1))
    return next((name for name in endings if name in PATHS and words[0] == "bolab"), None)
