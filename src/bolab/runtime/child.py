"""The process that evaluates: it builds the objective once, then answers one trial at a time.

Messages are pickles, on what were its standard input and output.
"""

import faulthandler
import os
import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from bolab.core.errors import InputError, UnclearScoreError
from bolab.core.recipe import build
from bolab.objectives.program.base import Host, Program
from bolab.objectives.program.logs import ScoreFolder
from bolab.runtime.evaluation import evaluate, seed_global_generators
from bolab.runtime.system import process_tree

#: The messages follow this line. Python's start-up files may have printed something before it.
GREETING = b"bolab worker\n"


class SeedTorchOnImport(SourceFileLoader):
    """An import hook. Without it, a function that imports torch itself would run once unseeded."""

    seed = 0

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "torch" else None
        if spec and spec.origin:
            spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        module.manual_seed(self.seed)


class Channel:
    """Takes over standard input and output, so that the user's code can disturb neither."""

    def __init__(self) -> None:
        self._incoming, self._outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        nowhere = os.open(os.devnull, os.O_RDWR)
        os.dup2(nowhere, 0)
        os.dup2(nowhere, 1)
        self._outgoing.write(GREETING)
        self._outgoing.flush()

    def send(self, message: object) -> None:
        self._outgoing.write(pickle.dumps(message))
        self._outgoing.flush()

    def receive(self) -> Any:
        return pickle.load(self._incoming)

    def ask(self, message: object) -> bool | None:
        self.send(message)
        answer: bool | None = self.receive()
        return answer


def serve(channel: Channel) -> None:
    recipe, seed, folder, scores, env, sys.path[:] = channel.receive()
    os.environ.update(env)
    SeedTorchOnImport.seed = seed
    sys.meta_path.insert(0, SeedTorchOnImport)
    seed_global_generators(seed)  # a script may draw its data as it is imported
    try:
        objective = build(recipe, seed=seed, folder=folder)
        if isinstance(objective, Program):
            notes = ScoreFolder(scores, objective.secrets(env))
            objective.load(Host(notes, process_tree, channel.ask))
    except (InputError, OSError) as error:
        channel.send(error)
        return
    channel.send("ready")
    while trial := channel.receive():
        SeedTorchOnImport.seed = trial.seed(seed)
        try:
            channel.send(evaluate(objective, trial, seed))
        except UnclearScoreError as error:
            channel.send(error)


if __name__ == "__main__":
    faulthandler.enable()  # a segfault leaves its Python frames in the trial's log
    with suppress(EOFError, BrokenPipeError):
        serve(Channel())
