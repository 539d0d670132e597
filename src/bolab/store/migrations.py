"""Older formats, read forward. The rest of bolab knows only today's."""

import glob
import hashlib
import json
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bolab.core.clock import parse_duration
from bolab.core.errors import InputError
from bolab.core.names import map_code, public_name, with_names
from bolab.core.problem import Problem
from bolab.core.records import ELSEWHERE
from bolab.core.space import Space
from bolab.store.journal import DamagedError, Journal, Record, seal
from bolab.store.sharing import Secrets, is_reference, storable

FORMAT = 3
#: The release that first wrote each format.
RELEASES = {1: "0.1.0", 2: "0.2.0", 3: "0.3.0"}


def check_format(version: object, path: Path) -> int:
    if not (isinstance(version, int) and 1 <= version <= FORMAT):
        raise InputError(
            f"{path} is in format {version}, and this bolab reads up to format {FORMAT}; "
            "upgrade bolab"
        )
    return version


def forward_header(record: Record, version: int) -> Record:
    """A journal's first record in today's format."""
    if version == 1:
        record |= {key: storable(_named(record.get(key))) for key in ("optimizer", "objective")}
    if version < 3:
        record["optimizer"] = forward_recipe(record["optimizer"])
    return record


_GP_SEARCHERS = ("bolab:GPSearcher", "bolab:StockSearcher")
#: The GP's settings that 0.3.0 removed, each with what to do instead.
_REMOVED_SETTINGS = {
    **dict.fromkeys(
        ("search.trust_region", "search.quadratic"),
        "gp_ei takes no local steps now; leave it out, and use optimizer=gp_local for them",
    ),
    **dict.fromkeys(
        ("model.lengthscale", "model.joint_lengthscale"),
        "give the kernel a lengthscale_prior instead (see docs/gp.md)",
    ),
    **dict.fromkeys(("model.outliers", "model.margin"), "use optimizer.model.robust=true or false"),
    "spread": "leave it out; the design covers the whole of each range, which gave less regret",
    "model.main_effects": "use optimizer.kernel.trend=true or false",
    **dict.fromkeys(
        (
            *("cover", "full_every", "odds", "rough", "warp.offsets", "model.caution"),
            *("model.scale_rows", "model.fit_steps", "model.fit_rows", "model.rows"),
            *("search.uniform", "search.local", "search.rounds", "search.gradient_steps"),
        ),
        "leave it out; optimizer=gp_plain is GP-EI with nothing added",
    ),
}


def refuse_removed_setting(key: str) -> None:
    """``key`` is dotted, as in ``optimizer.model.caution``."""
    if step := _REMOVED_SETTINGS.get(key.removeprefix("optimizer.")):
        raise InputError(f"{key} was removed in bolab 0.3.0; {step}")


def refuse_removed_settings(recipe: Mapping[str, Any]) -> None:
    """Those in the recipe of a GP optimiser, where a user's config file may have set them."""
    if _searcher(recipe) in _GP_SEARCHERS:
        for key in _REMOVED_SETTINGS:
            group, _, name = key.rpartition(".")
            part = recipe.get(group) if group else recipe
            if isinstance(part, Mapping) and name in part and not _is_users(part):
                refuse_removed_setting(f"optimizer.{key}")


def _searcher(recipe: Mapping[str, Any]) -> str | None:
    searcher = recipe.get("searcher")
    return with_names(searcher).get("_target_") if isinstance(searcher, Mapping) else None


def _is_users(part: Mapping[str, Any]) -> bool:
    return not str(part.get("_target_", "bolab")).startswith("bolab")


def forward_recipe(recipe: Any) -> Any:
    """A stored GP optimiser without the removed settings. It goes on by today's algorithm."""
    searcher = _searcher(recipe) if isinstance(recipe, Mapping) else None
    if searcher == "bolab:StockSearcher":
        if "initial" in recipe:
            return {key: value for key, value in recipe.items() if key != "spread"}
        parts = {
            "kernel": {"_target_": "gpytorch.kernels.RBFKernel"},
            "acquisition": {"_target_": "botorch.acquisition.LogExpectedImprovement"},
        }
        absent = {key: part for key, part in parts.items() if key not in recipe["searcher"]}
        return absent | recipe | {"initial": 5, "centre": True}
    if searcher != "bolab:GPSearcher" or "check_noise" in recipe:
        return recipe
    today = deepcopy(recipe) | {"check_noise": True}
    if "_target_" not in today.setdefault("model", {}):
        today["model"]["robust"] = bool(today["model"].get("outliers"))
    for key in _REMOVED_SETTINGS:
        group, _, name = key.rpartition(".")
        part = today.get(group) or {} if group else today
        if not _is_users(part) or name.endswith("rows"):  # those were bolab's under any model
            part.pop(name, None)
    return today


def change_of_algorithm(recipe: Mapping[str, Any], version: int) -> str | None:
    """What to say as a run that began in an older format goes on, if its algorithm is gone."""
    if _searcher(recipe) not in _GP_SEARCHERS:
        return None
    return (
        f"began under bolab {RELEASES[version]}, whose GP was another algorithm; its results are "
        "kept, and new trials are chosen by today's GP"
    )


def forward(record: Record, version: int, space: Space) -> Record:
    """Any later record in today's format.

    A resumed journal keeps its first line, so records of today's format pass through unchanged.
    """
    if version == FORMAT or record["event"] != "tell":
        return record
    trial = record["trial"]
    if version == 1 and trial["origin"] == "history":
        trial["imported"] = True
    if trial.pop("advisory", False):  # format 2 had one mark for both
        if trial.get("imported") and space.contains(space.from_json(trial["params"])):
            record["code"] = ELSEWHERE
        else:
            trial["outside"] = True
    return record


def withhold_former_secrets(
    folder: Path, replace_file: Callable[[Path, bytes], None], wait: float = 0.0
) -> None:
    """Remove the values of ``env`` that format 1 kept, from a folder that is about to go on.

    They are in each journal's first line, and in whatever a trial printed or raised.
    """
    copies = [*folder.glob("failed-*/*.jsonl"), *folder.glob("journal/*.damaged-*")]
    journals = {path: _former_env(path) for path in (*copies, *folder.glob("journal/*.jsonl"))}
    if not (envs := {repr(env): env for env in journals.values() if env}):
        return
    hiders = [Secrets({name: str(value)}) for env in envs.values() for name, value in env]

    def hidden(data: bytes) -> bytes:
        for secrets in sorted(hiders, key=lambda each: -len(b"".join(each.stand_ins))):
            data = secrets.hidden(data)
        return data

    # The journals are last, so that this is done again if it is interrupted.
    for pattern in ("logs/*.log", "failed-*/logs/*.log", "work/*/logs/*.log"):
        for path in folder.glob(pattern):
            if (changed := hidden(data := path.read_bytes())) != data:
                replace_file(path, changed)
    for path in filter(journals.get, journals):
        with Journal(path).locked(wait) if path not in copies else nullcontext():
            lines = path.read_bytes().splitlines(keepends=True)
            replace_file(path, b"".join(_without_env(line, hidden) for line in lines))


def _former_env(journal: Path) -> list[tuple[str, object]]:
    """Each name with each of its values, of which there may be one for each worker."""
    with suppress(DamagedError, OSError, LookupError, TypeError, AttributeError):
        if (header := next(Journal(journal).read(), {})).get("format") == 1:
            return [
                (name, value)
                for name, given in header["objective"]["env"].items()
                for value in (given if isinstance(given, list) else [given])
                if not (value is None or is_reference(value))
            ]
    return []


def _without_env(line: bytes, hidden: Callable[[bytes], bytes]) -> bytes:
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        record = json.loads(line)
        del record["crc"]
        if seal(record).rstrip() == line.rstrip():  # a damaged line must not become a sound one
            if record["event"] == "run":
                record["objective"]["env"] = storable({"env": record["objective"]["env"]})["env"]
            elif error := record.get("outcome", {}).get("error"):
                record["outcome"]["error"] = hidden(error.encode(errors="replace")).decode()
            return seal(record)
    return hidden(line)


def former_rules(version: int, command: str) -> dict[str, Any]:
    """The rules that end a search. Up to format 2, only its command line recorded them."""
    words = shlex.split(command) if version < 3 and command.startswith("bolab tune") else []
    given = dict(word.split("=", 1) for word in words if "=" in word)
    rules: dict[str, Any] = {}
    for key, read in (("stop_at", float), ("patience", int), ("max_time", None)):
        with suppress(KeyError, ValueError):
            rules[key] = read(given[key]) if read else parse_duration(given[key], key)
    return rules


def added_columns(name: str, table: Any) -> dict[str, Any]:
    """What a stored table lacks of today's columns; it is read where a folder has no journals."""
    if name == "trials" and "imported" not in table:
        return {"imported": table["origin"] == "history"}
    if name == "sources" and "method" not in table:
        return dict.fromkeys(("release", "method"), table["journal"].mask([True] * len(table)))
    return {}


def _named(recipes: Any) -> Any:
    """Format 1 named bolab's parts by the modules that held them."""
    return map_code(recipes, lambda path: public_name(path) or path)


def forward_config(keys: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A ``config.yaml`` of format 1, which did not say where its folder was."""
    keys = keys | {kind: _named(keys[kind]) for kind in ("objective", "optimizer") if kind in keys}
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        if then := _first_place(keys, folder):
            keys["saved_in"] = str(then)
    return keys


def _first_place(keys: dict[str, Any], folder: Path) -> Path | None:
    """Where a folder was, if it lies in a copy of its project; its command gives its depth."""
    choice = [item for item in keys["objective"] if "base" in item["recipe"]][0]  # noqa: RUF015
    base, command = Path(choice["recipe"]["base"]), _manifest(folder)["command"]
    words = shlex.split(command)
    named = [word.partition("=")[2] for word in words if word.startswith("output=")]
    output = Path(named[-1] if named else words[2] if words[1] == "ask" else "results/name")
    if words[-1].endswith("config.yaml") and not named:
        output = Path(words[-1].partition("=")[2]).parent
    elsewhere = any(
        word.startswith("objective=") and re.search(r"[=,][/~]|\.\./", word) for word in words
    )
    if output.is_absolute() or elsewhere:
        return None
    project = folder.parents[len(output.parts) - 1]
    for top in reversed((base, *base.parents)):
        if any((project / base.relative_to(top)).glob(f"{glob.escape(choice['name'])}.[yj]*")):
            return top / folder.relative_to(project)
    return None


def _manifest(folder: Path) -> Any:
    return json.loads((folder / "manifest.json").read_bytes())


#: Format 1 did not list its files, so they are known by their names and what they start with.
_SIGNATURES = {
    r"(trials|runs|sources|curves|summary|comparisons|break_even|calibration)\.csv": (
        rb'"objective","optimizer","'
    ),
    r"(overall|ranks)\.csv": rb'"optimizer","(objectives|axis)","',
    r"importance\.csv": rb'"objective","parameter","importance"',
    r"rounds\.csv": rb'"round","trial","origin"',
    r"\w+\.parquet": rb'PAR1.*\{"mixed": \[',
    r"summary\.md": rb"\| objective \| rank \| optimiser \|",
    r"summary\.tex": rb"% Needs booktabs\. Medians over seeds",
    r"(report|explain)\.html": rb"<!doctype html>.{0,300}<title>bolab",
    r"best\.yaml": rb"# trial \d+, value ",
}


def unlisted_files(folder: Path) -> tuple[list[Path], bool]:
    """What format 1 wrote in a folder: its whole files, and whether it holds a study or search."""
    has_runs = any(_starts(path, rb'\{"event":"run"') for path in folder.glob("journal/*.jsonl"))
    with suppress(OSError, ValueError, LookupError, TypeError):
        has_runs = has_runs or "bolab" in _manifest(folder)["versions"]
    files = [
        path
        for name, signature in _SIGNATURES.items()
        for path in folder.glob("*.*")
        if re.fullmatch(name, path.name)
        and (has_runs or _has_a_page(folder))
        and _starts(path, signature)
    ]
    if has_runs:
        files.append(folder / "config.yaml")
    if (drawn := folder / "plots" / ".drawn").is_file():
        stems = drawn.read_text(errors="replace").split()
        files += [path for path in drawn.parent.glob("*.p[nd][gf]") if path.stem in stems]
    if folder / "explain.html" in files:
        files += folder.glob("frames/round-[0-9][0-9]*[0-9].png")
    return [path for path in files if path.is_file()], has_runs


def _has_a_page(folder: Path) -> bool:
    """A merged report, or a walkthrough, may lie in a folder without journals."""
    signature = _SIGNATURES[r"(report|explain)\.html"]
    return any(_starts(folder / f"{page}.html", signature) for page in ("report", "explain"))


def _starts(path: Path, signature: bytes) -> bool:
    with suppress(OSError), path.open("rb") as file:
        start = file.read(-1 if path.suffix == ".parquet" else 1000)
        return bool(re.match(signature, start, re.DOTALL))
    return False


#: Format 1 named a study's journals after a digest that took in these source files of bolab too.
_SOURCES = {
    "bolab:FunctionObjective": ["2a169691e8ad488c898c6ef558d9f41a96b9c810116a51fb7642410f43593c01"],
    "bolab:CommandObjective": ["707ce469d8f644ce5c9f07ec1233a05bab64b213febc80f5bceda6badc74fd54"],
    "bolab:Distorted": ["3b9972f858bcfdaca256ac6622ea9e414af79f59c06baf56cf83f44752255e45"],
    "bolab:TableObjective": [
        "f4f0c3adff659ca12a9d0862e9d40f38487c24f26e18a4ae9283335ac160713b",
        "f29e818aa680a9aa6bd6cd2cfc6499ed2a7c7504c96c13bf85f94eb3063c1587",
    ],
    "bolab:EstimatorObjective": [
        "dad4f3c5e2bcb50973d6c41b3cf18cd8ba0c43c9d4f844c16b33e7de6a212df7",
        "c2f6d4a728ad2259216599f6a844db96714d4d56ea269884d118b96afd6d6c32",
        "9b70ae87fc0c754ddfbefe5e4b3e48fb85b5bdabed98c0313837a6ea2df8814f",
    ],
}
_INFERRED = ("space", "goals", "direction")
#: A recipe with a digest in place of each file that it names, and the digests of all its files.
#: For a program those are its scripts and their imports, without config files or its PYTHONPATH.
Contents = tuple[dict[str, Any], list[str]]


@dataclass(frozen=True)
class FormerRuns:
    """The seeds of one optimiser on one objective, in a folder of an earlier format."""

    #: Their journals' name, without the seed.
    stem: str
    header: Record

    def journal(self, seed: int) -> str:
        return f"journal/{self.stem}-{seed}.jsonl"

    def identity_file(self, folder: Path) -> Path:
        """Format 1 did not record a program's variables and data. This holds its later digest."""
        return folder / f"journal/{self.stem[:16]}.identity"

    def may_go_on_as(self, code: str, folder: Path) -> bool:
        file = self.identity_file(folder)
        return not file.exists() or file.read_text() == code

    @property
    def have_former_names(self) -> bool:
        return bool(self.header["format"] == 1)

    def optimizer_then(self, recipe: dict[str, Any]) -> dict[str, Any] | None:
        """``recipe`` with their migration undone; None if that migration does not lead to it."""
        then, recipe = _named(self.header["optimizer"]), with_names(recipe)
        now = forward_recipe(then)
        changed = [key for key in then | now if then.get(key, ...) != now.get(key, ...)]
        if any(recipe.get(key, ...) != now.get(key, ...) for key in changed):
            return None
        kept = {key: value for key, value in recipe.items() if key not in changed}
        return kept | {key: then[key] for key in changed if key in then}

    def are_of(
        self, problem: Problem, objective: Contents, optimizer: Contents, run: Mapping[str, Any]
    ) -> bool:
        """Whether format 1 would have given today's recipes and files this name."""
        if run["batch"] > 1 or run["shared_design"]:  # it had neither
            return False
        then = Problem.from_dict(self.header["problem"] | {"optimum": problem.optimum})
        if then.to_dict() != problem.to_dict() or not self.has_code(self.stem[:16], objective):
            return False
        outcome = "Outcome(value={!r}, status='ok', error=None, seconds=None, declared=False)"
        rows = [(row[0], outcome.format(row[1].value), row[2]) for row in run["history"]]
        code = _digest(self._spelt(with_names(optimizer[0])), sorted(optimizer[1]))
        # The budget counted only for an optimiser that planned by it.
        codes = (_digest(code, run["workers"], run["max_time"], b) for b in (None, run["budget"]))
        return self.stem[17:] in [_digest(code, rows) for code in codes]

    def has_code(self, digest: str, objective: Contents) -> bool:
        """Whether format 1 would have given today's objective this digest."""
        recipe = with_names(objective[0])
        if str(recipe.get("benchmark")).startswith("bolab:"):  # it has no file of the user's
            stored = _named(self.header["objective"] or {})
            return bool(recipe | {"data_dir": None} == stored | {"data_dir": None})
        return digest == self.code(objective)

    def as_written(self, recipe: dict[str, Any]) -> dict[str, Any]:
        """A recipe without what ``with_former_space`` added to it."""
        stored, added = self.header["objective"] or {}, _INFERRED if "table" in recipe else ()
        kept = {key: value for key, value in recipe.items() if key not in added}
        return kept | {key: stored[key] for key in added if key in stored}

    def code(self, objective: Contents) -> str:
        recipe = self.as_written(with_names(objective[0]))
        files = sorted([*objective[1], *_SOURCES.get(recipe["_target_"], [])])
        return _digest(self._spelt(recipe), files, self.header["problem"])

    def _spelt(self, recipe: dict[str, Any]) -> dict[str, Any]:
        paths: dict[str | None, str] = {}
        recipes = [self.header["objective"], self.header["optimizer"]]
        map_code(recipes, lambda path: paths.setdefault(public_name(path), path))
        spelt = map_code(recipe, lambda name: paths.get(name, name))
        return {key: spelt[key] for key in sorted(spelt) if key not in ("base", "data_dir")}


def former_codes(folder: Path, version: int, objective: Callable[[], Contents]) -> list[str]:
    """The codes that format 1 gave today's objective, in a folder that began in ``version``."""
    return [runs.code(objective()) for runs in former_runs(folder)] if version == 1 else []


def _digest(*parts: Any) -> str:
    return hashlib.blake2s(json.dumps(parts, default=repr).encode(), digest_size=8).hexdigest()


def with_former_space(recipe: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A table keeps the columns that formats 1 and 2 took, unasked, for parameters and result."""

    def table(keys: Mapping[str, Any]) -> object:
        named = (keys.get(key) for key in ("target", *_INFERRED))
        return Path(str(keys.get("table"))).name, *named

    for runs in former_runs(folder, latest=2) if "table" in recipe else ():
        if table(runs.header["objective"] or {}) == table(recipe):
            then = runs.header["problem"]
            recipe = recipe | {"space": recipe.get("space") or list(then["space"])}
            if not (recipe.get("target") or recipe.get("goals")):
                recipe.pop("direction", None)
                recipe["goals"] = {then["metric"]: then["direction"]}
            return recipe
    return recipe


def former_runs(folder: Path, latest: int = 1) -> Iterator[FormerRuns]:
    journals = sorted(folder.glob("journal/*.jsonl"), reverse=True)
    # Later seeds take the same stem, and are in today's format.
    older = (
        path for path in journals if _starts(path, rb'\{"event":"run","format":[1-%d]' % latest)
    )
    for stem, path in {path.name.rpartition("-")[0]: path for path in older}.items():
        with suppress(DamagedError, OSError):
            if header := next(Journal(path).read(), None):
                yield FormerRuns(stem, header)
