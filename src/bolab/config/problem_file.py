"""A user's problem file as the recipe of an objective."""

import inspect
import sys
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from bolab.config.yaml_files import read_yaml
from bolab.core.errors import InputError, nearest, validated
from bolab.core.recipe import locate, takes

KINDS = {
    "function": "bolab.objectives.program.function.FunctionObjective",
    "command": "bolab.objectives.program.command.CommandObjective",
    "table": "bolab.objectives.table.TableObjective",
    "estimator": "bolab.objectives.estimator.EstimatorObjective",
}
BY_HAND = "bolab.objectives.manual.ManualObjective"
#: What bolab itself hands to an objective.
_OFFERED = ("seed", "folder", "base")
_OF_THE_COMMAND = ("budget", "optimizer", "workers", "history", "max_time", "output")


class _Typed(BaseModel):
    noisy: bool = False
    sources: list[str] | str = []
    space: dict[Any, Any] | list[Any] | str | None = None


def make_importable(folder: Path) -> None:
    """Last on the path, so that a user's ``random.py`` hides no library."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def read_problem(path: Path) -> dict[str, Any]:
    """The file's keys, its ``_target_``, and the ``base`` folder that its paths start from."""
    base = path.absolute().parent.resolve()
    keys: dict[str, Any] = _anchored(read_yaml(path), base)
    # "no" is text in these files, and any text would count as true.
    keys |= validated(_Typed, keys, str(path)).model_dump(exclude_unset=True)
    make_importable(base)
    if "_target_" in keys:
        return keys | {"base": str(base)} if takes(keys, "base") else keys
    if reserved := [key for key in keys if key in _OFFERED or key.startswith("_")]:
        raise InputError(f"{path}: {reserved[0]} is not a key of a problem file; leave it out")
    kinds = [kind for kind in KINDS if kind in keys]
    if len(kinds) > 1:
        raise InputError(f"{path}: has both {kinds[0]} and {kinds[1]}; keep one")
    target = KINDS[kinds[0]] if kinds else BY_HAND
    known = [name for name in inspect.signature(locate(target)).parameters if name not in _OFFERED]
    for key in keys:
        if key in _OF_THE_COMMAND:
            raise InputError(f"{path}: {key} belongs on the command line, as {key}={keys[key]}")
        if key not in known:
            hint = nearest(key, known if kinds else [*KINDS, *known])
            raise InputError(f"{path}: unknown key {key!r}; {hint}")
    return {"_target_": target, **keys, "base": str(base)}


def _anchored(value: Any, base: Path) -> Any:
    """``_target_: file.py:Name`` means the file beside the problem file, wherever bolab runs."""
    if isinstance(value, list):
        return [_anchored(item, base) for item in value]
    if not isinstance(value, dict):
        return value
    keys = {key: _anchored(item, base) for key, item in value.items()}
    target = keys.get("_target_", "")
    if not isinstance(target, str):
        raise InputError(f"_target_: expected module.Name or file.py:Name, got {target!r}")
    return keys | {"_target_": str(base / target)} if ".py:" in target else keys
