"""The process that evaluates: it builds the objective once, then answers one trial at a time."""

import faulthandler
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any

from bolab.core.errors import InputError
from bolab.core.recipe import build
from bolab.objectives.program.function import FunctionObjective
from bolab.runtime.evaluation import evaluate, seed_global_generators


class SeedTorchOnImport:
    """An import hook. Without it, a function that imports torch itself would run once unseeded."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "torch" else None
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_seed(module: ModuleType) -> None:
                execute(module)
                module.manual_seed(self.seed)

            loader.exec_module = execute_and_seed
        return spec


def serve(connection: Connection) -> None:
    recipe, seed, folder, sys.path[:] = connection.recv()
    hook = SeedTorchOnImport(seed)
    sys.meta_path.insert(0, hook)
    seed_global_generators(seed)  # a script may draw its data as it is imported
    try:
        objective = build(recipe, seed=seed, folder=folder)
        if isinstance(objective, FunctionObjective):
            objective.load()
    except (InputError, OSError) as error:
        connection.send(error)
        return
    connection.send(None)
    while True:
        trial = connection.recv()
        hook.seed = trial.seed(seed)
        connection.send(evaluate(objective, trial, seed))


if __name__ == "__main__":
    faulthandler.enable()  # a segfault leaves its Python frames in the trial's log
    os.set_inheritable(int(sys.argv[1]), False)
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
