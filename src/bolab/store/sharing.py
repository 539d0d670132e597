"""A folder is meant to be shared: it holds no secret, and opening it runs no code of its author."""

import hashlib
import json
import os
import re
import secrets
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from bolab.core.errors import InputError, StorageError
from bolab.core.names import map_code, with_names
from bolab.core.recipe import Recipe, locate

_REFERENCE = re.compile(r"\$\{\w+\}")
SECRET_NAME = re.compile(r"(?i)pass(w|phrase|$)|pwd|secret|credential|(key|token|(\b|_)pin)$")


class Secrets:
    """The values of variables, which a folder must not hold: ``${NAME}`` stands in their place.

    Short values and numbers turn up by chance, so they are hidden only under a name like API_KEY.
    ``wanted`` are the names and patterns by which a score is found in a program's output.
    """

    def __init__(self, env: Mapping[str, str], wanted: Iterable[str] = ()) -> None:
        #: Each value's stand-in, the longest value first.
        self.stand_ins = {
            spelt.encode(errors="replace"): f"${{{name}}}".encode()
            for name, value in sorted(env.items(), key=lambda entry: -len(entry[1]))
            if (len(value) >= 8 and not re.fullmatch(r"[-+\d.,e]{1,12}", value))
            or (len(value) >= 4 and SECRET_NAME.search(name))
            # As in a printed dict, where line ends and backslashes are escaped.
            for spelt in (json.dumps(value)[1:-1], repr(value)[1:-1], value)
        }
        self._wanted = list(wanted)

    def hidden(self, data: bytes) -> bytes:
        for value, stand_in in self.stand_ins.items():
            data = data.replace(value, stand_in)
        return data

    def hidden_text(self, text: str) -> str:
        return self.hidden(text.encode(errors="replace")).decode(errors="replace")

    def hidden_keys(self, named: Mapping[str, Any]) -> dict[str, Any]:
        """A wanted name stays as it is, since the folder holds it anyway."""
        return {k if k in self._wanted else self.hidden_text(k): v for k, v in named.items()}

    def for_reading(self, log: bytes) -> bytes:
        """A log with those values put back that may be part of a number or of a wanted name."""
        names = re.sub(rb"[\W_]", b"", " ".join(self._wanted).lower().encode(errors="replace"))
        for value, stand_in in self.stand_ins.items():
            letters = re.sub(rb"[\W_]", b"", value.lower())
            if letters and (letters.isdigit() or letters in names):
                log = log.replace(stand_in, value)
        return log


def is_reference(value: object) -> bool:
    """Whether a value of ``env`` only names a variable, as ``${API_KEY}`` does."""
    return isinstance(value, str) and bool(_REFERENCE.fullmatch(value))


def storable(recipe: Recipe | None) -> Any:
    """A recipe with bolab's parts under their public names, and null for each value of ``env``."""
    if recipe and isinstance(env := recipe.get("env"), Mapping):
        withheld = {name: value if is_reference(value) else None for name, value in env.items()}
        recipe = {**recipe, "env": withheld}
    return with_names(recipe)


def sets_env(key: str) -> bool:
    """Whether an override's key is ``objective.env`` or lies within it."""
    return key.lstrip("+~").split(".")[:2] == ["objective", "env"]


def private_digest(values: Any) -> str:
    """Tells whether ``values`` changed, and nothing else to anyone who has only the folder.

    A plain digest would give a short secret away to whoever tries every value. So this one is
    keyed, with a key that stays in the user's home.
    """
    text = json.dumps(values, sort_keys=True, default=repr).encode()
    return hashlib.blake2s(text, key=_digest_key(), digest_size=8).hexdigest()


def _digest_key() -> bytes:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    path = Path(state, "bolab", "digest-key")
    with suppress(OSError):
        if key := path.read_bytes():
            return key
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")), path.open("ab") as file:
            file.write(b"" if file.tell() else secrets.token_bytes(32))
        return path.read_bytes()
    except OSError as error:
        advice = "set XDG_STATE_HOME to a folder of your own that lasts"
        raise StorageError(f"cannot write {path}: {error.strerror}; {advice}") from None


#: The packages of bolab whose classes and functions a stored recipe may name.
_OWN = {
    "optimizer": ("bolab.optimizers.", "bolab.searchers."),
    "objective": tuple(
        f"bolab.objectives.{module}"
        for module in ("awkward", "distorted", "synthetic", "table", "suites.")
    ),
}
#: Of each model library, the kinds of class that a stored recipe may name.
_KINDS = {
    "gpytorch": (
        *("kernels.Kernel", "means.Mean", "priors.Prior", "likelihoods.Likelihood"),
        "constraints.Interval",
    ),
    "botorch": (
        *("acquisition.AcquisitionFunction", "generation.sampling.SamplingStrategy"),
        *("acquisition.objective.PosteriorTransform", "acquisition.MCAcquisitionObjective"),
        *("models.model.Model", "sampling.MCSampler", "models.transforms.input.InputTransform"),
        "models.transforms.outcome.OutcomeTransform",
    ),
    "scipy": ("stats.qmc.QMCEngine",),
    "optuna": ("samplers.BaseSampler", "pruners.BasePruner"),
}


def foreign_code(recipe: Recipe, role: str) -> str | None:
    """The first thing that a recipe names which is no model part of bolab or of its libraries.

    ``role`` is ``optimizer`` or ``objective``. Nothing outside those packages is imported.
    """
    named: list[str] = []
    map_code(recipe, named.append)
    return next((target for target in named if not _is_allowed(target, role)), None)


def _is_allowed(target: str, role: str) -> bool:
    words = target.replace(":", ".", 1).split(".")
    if ".py:" in target or not all(word.isidentifier() and word[0] != "_" for word in words):
        return False
    library = words[0]
    if library == "bolab":
        # Where it is defined, since a module also holds whatever it imports.
        module = target.startswith(_OWN[role]) and getattr(locate(target), "__module__", None)
        return str(module).startswith(_OWN[role])
    if library not in _KINDS:
        return False
    found = locate(target)
    if not isinstance(found, type):
        return False
    # BoTorch's kernels are GPyTorch's kind.
    kinds = [f"{name}.{kind}" for name in _KINDS if name in sys.modules for kind in _KINDS[name]]
    return any(issubclass(found, locate(kind)) for kind in kinds)


class ForeignCodeError(InputError):
    """A folder names code that its reader has not said they trust."""


def refuse_foreign_code(folder: Path, recipe: Recipe, role: str, advice: str) -> None:
    if target := foreign_code(recipe, role):
        raise ForeignCodeError(
            f"{folder} names {target}, and a folder alone may run no code but bolab's and its "
            f"model libraries'; if you trust that code, {advice}"
        )
