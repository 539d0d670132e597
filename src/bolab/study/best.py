"""The best setting of a search, as a file and as a line to paste."""

import os
import shlex
from pathlib import Path

from bolab.core.history import History
from bolab.core.problem import Problem
from bolab.core.records import Incumbent, Trial
from bolab.objectives.program import arguments
from bolab.objectives.template import spell
from bolab.study.documents import dump_yaml

BEST = "best.yaml"


def setting_line(problem: Problem, of: Trial | Incumbent) -> str:
    given = arguments(problem, of.params, of.fidelity)
    return " ".join(f"{shlex.quote(name)}={shlex.quote(spell(v))}" for name, v in given.items())


def write_best(folder: Path, history: History) -> None:
    """The function's keyword arguments. Replaced in one step, since a script may be reading it."""
    best, path = history.best, folder / BEST
    if best is None:
        path.unlink(missing_ok=True)
        return
    setting = dump_yaml(arguments(history.problem, best.params, best.fidelity))
    draft = folder / f".{BEST}.{os.getpid()}"
    draft.write_text(f"# trial {best.trial}, value {best.value!r}\n{setting}", encoding="utf-8")
    draft.replace(path)
