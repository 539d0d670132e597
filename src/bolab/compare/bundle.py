"""A finished study as one zip file, which a blind reviewer can run again.

It is a study's folder without the tables, beside ``project/``, which holds the author's code and
data. Making one runs none of that code.
"""

import hashlib
import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo, is_zipfile

from bolab.config.sources import CONFIG, SAVED_IN, folder_keys, moved_path, read_config
from bolab.config.yaml_files import dump_yaml, read_yaml
from bolab.core.errors import InputError, notify
from bolab.objectives.program.inputs import files_in, path_version
from bolab.store.blinding import SYSTEM, Blinder
from bolab.store.manifest import NAME, Manifest
from bolab.store.ownership import LISTING, replacing
from bolab.store.run import read_run

PROJECT = "project"
#: How the study is run from ``PROJECT``.
COMMAND = f"bolab run study=../{CONFIG} output=../again"
_CREDENTIALS = re.compile(r"(?i)^\.env|^\.netrc|^id_rsa|\.pem$|\.key$|secret|credential")
_README = """\
# A bolab study

It holds {runs} runs of {optimizers} on {objectives}.

| file | holds |
|---|---|
| `config.yaml` | every setting |
| `project/` | the authors' own code and data |
| `constraints.txt` | the versions that ran it, on Python {python} |
| `manifest.json`, `journal/` | the runs, and every trial of each |

Install bolab, and any library that `project/` imports, with pip's option `-c constraints.txt`.
{variables}Then, in this folder:

    bolab report . output=report        # the tables and figures; runs none of the authors' code
    bolab verify . --trust              # runs their code, and compares every trial
    bolab verify . --trust sample=5     # the same for five runs

To make the whole study again, go to `project/` and run `{command}`.
"""


def bundle(folder: Path, output: Path, include: Sequence[Path] = ()) -> list[str]:
    """Write the bundle, and give the names of the author's files in it."""
    manifest = _finished(folder)
    if output.exists() and not _is_bundle(output):
        raise InputError(f"output: {output} exists, and is no bundle; choose another name")
    config = read_yaml(folder / CONFIG)
    then = Path(config.pop(SAVED_IN))
    files = dict(_own_files(manifest, then, folder.resolve(), include))
    recipes = [choice["recipe"] for kind in ("objective", "optimizer") for choice in config[kind]]
    folders = [Path(recipe[key]) for recipe in recipes for key in folder_keys(recipe)]
    named = [*folders, *map(Path, config["imports"]), *(path.parent for path in files)]
    places = _places(dict.fromkeys(named))
    variables = _variables(folder)
    blinder = Blinder(places, variables)

    def place(path: Path) -> str:
        top = next(top for top in places if path.is_relative_to(top))
        return blinder.text((places[top] / path.relative_to(top)).as_posix())

    members = {f"{name}/": b"" for name in (PROJECT, *map(place, folders))}
    own, programs = {}, set()
    for path, now in sorted(files.items()):
        own[name := place(path)] = blinder.file(now)
        programs |= {name} if os.access(now, os.X_OK) else set()
        if own[name] != now.read_bytes() and now.suffix != ".jsonl":
            notify(f"a path, a name or a secret was replaced in {name}; check it with bolab verify")
    for choice in (*config["objective"], *config["optimizer"]):
        choice["recipe"] = _portable(choice["recipe"], blinder, place)
    # These paths are relative to the config itself.
    config |= {key: blinder.data(config[key], ".") for key in ("imports", "history", "related")}
    manifest.command = COMMAND
    manifest.files = {name: hashlib.sha256(data).hexdigest() for name, data in own.items()}
    manifest = Manifest.model_validate(blinder.data(manifest.model_dump()))
    members |= own | {
        "README.md": _readme(manifest, variables).encode(),
        "constraints.txt": _constraints(manifest, own).encode(),
        CONFIG: dump_yaml(blinder.data(config)).encode(),
        NAME: manifest.model_dump_json(indent=1).encode(),
    }
    with replacing(output) as draft, ZipFile(draft, "w") as archive:
        for name, contents in members.items():
            _add(archive, name, contents, name in programs or name.endswith("/"))
        for name in sorted({e.journal for e in manifest.runs if (folder / e.journal).exists()}):
            _add(archive, name, blinder.file(folder / name), False)
    return list(own)


def _add(archive: ZipFile, name: str, contents: bytes, is_executable: bool) -> None:
    member = ZipInfo(name)  # it has no date, so the same study gives the same bytes
    member.external_attr = (0o755 if is_executable else 0o644) << 16
    archive.writestr(member, contents, ZIP_DEFLATED)


def _is_bundle(path: Path) -> bool:
    if not is_zipfile(path):
        return False
    with ZipFile(path) as archive:
        return {NAME, f"{PROJECT}/"} <= set(archive.namelist())


def _finished(folder: Path) -> Manifest:
    manifest = Manifest.read(folder)
    if manifest.kind != "run":
        raise InputError(f"{folder} holds one search; only a study of bolab run can be bundled")
    again = f"first run: bolab run study={folder / CONFIG} output={folder}"
    if manifest.files is None or SAVED_IN not in read_yaml(folder / CONFIG):
        raise InputError(f"{folder} is unfinished, or does not list its code and data; {again}")
    for entry in manifest.runs:
        if Path(entry.journal).parent != Path("journal"):
            raise InputError(f"{folder / NAME} names {entry.journal}, which is not in journal/")
        if not (entry.error or ((run := read_run(folder / entry.journal)) and run.ending)):
            raise InputError(f"{folder / entry.journal} is missing or unfinished; {again}")
    return manifest


def _own_files(
    manifest: Manifest, then: Path, now: Path, include: Sequence[Path]
) -> Iterator[tuple[Path, Path]]:
    """Where each file was when the study ran, and where it is now."""
    found = {}
    for name, version in (manifest.files or {}).items():
        copies = (Path(moved_path(name, then, now)), Path(name))
        if name.startswith(SYSTEM) and not name.startswith(("/usr/src/", "/usr/local/src/")):
            continue
        if not (same := [path for path in copies if path_version(path) == version]):
            raise InputError(
                f"{name} is not as the study read it; restore it, or run the study again"
            )
        found[Path(name)] = same[0]
    for path in map(Path.resolve, include):
        if not path.exists():
            raise InputError(f"include: {path}: no such file or folder")
        found[Path(os.path.normpath(then / os.path.relpath(path, now)))] = path
    for old, path in found.items():
        # Of another study or search, given as earlier results, only the records are read.
        records = [path / NAME, path / CONFIG, *path.glob("journal/*.jsonl")]
        for file in filter(Path.exists, records) if (path / LISTING).exists() else files_in(path):
            if _CREDENTIALS.search(file.name) and file.suffix != ".py":
                notify(f"{file} is left out, since its name is that of a secret")
            else:
                yield old / file.relative_to(path), file


def _places(folders: Collection[Path]) -> dict[Path, str]:
    """Folders under one home, or on one disk, keep their layout. The first is the project."""
    groups = defaultdict(list)
    for folder in folders:
        outermost = min(filter(folder.is_relative_to, folders))
        if outermost == outermost.parent:
            raise InputError(f"the project is all of {outermost}; move it into a folder")
        groups[outermost.parts[:3]].append(folder)
    tops = (Path(os.path.commonpath(group)) for group in groups.values())
    return {
        top: f"{PROJECT}-{count}" if count > 1 else PROJECT for count, top in enumerate(tops, 1)
    }


def _portable(recipe: dict[str, Any], blinder: Blinder, place: Callable[[Path], str]) -> Any:
    """Its folders are relative to the project, and its files to its ``base``."""
    start = place(Path(recipe["base"])) if recipe.get("base") else PROJECT
    folders = {key: blinder.text(recipe[key]) for key in folder_keys(recipe)}
    return blinder.data(recipe, start) | folders


def _variables(folder: Path) -> dict[str, str]:
    """Those that a study's programs are given or name, with their values where these are known."""
    found: dict[str, str] = {}
    for choice in read_config(folder / CONFIG)["objective"]:
        env = choice["recipe"].get("env") or {}
        named = re.findall(r"\$\{?(\w+)", f"{choice['recipe'].get('command')} {env}")
        found |= {name: os.environ.get(name, "") for name in named if not name.startswith("BOLAB_")}
        found |= {name: str(value) for name, value in env.items() if "${" not in str(value)}
    return found


def _constraints(manifest: Manifest, own: dict[str, bytes]) -> str:
    """The versions that the study recorded, and today's of the libraries that it imports."""
    code = b"\n".join(contents for name, contents in own.items() if name.endswith(".py"))
    modules = {name.decode() for name in re.findall(rb"(?m)^\s*(?:import|from) +(\w+)", code)}
    packages = metadata.packages_distributions() if modules - sys.stdlib_module_names else {}
    names = [name for module in modules for name in packages.get(module, ())]
    versions = {name.lower(): metadata.version(name) for name in names} | manifest.versions
    return "".join(
        f"{name}=={version.partition('+')[0]}\n"
        for name, version in sorted(versions.items())
        if name != "python"
    )


def _readme(manifest: Manifest, variables: Collection[str]) -> str:
    needed = f"Set {', '.join(sorted(variables))}: the bundle holds no variable's value. "
    return _README.format(
        runs=len(manifest.runs),
        optimizers=", ".join(dict.fromkeys(entry.optimizer for entry in manifest.runs)),
        objectives=", ".join(dict.fromkeys(entry.objective for entry in manifest.runs)),
        python=manifest.versions["python"],
        variables=needed if variables else "",
        command=COMMAND,
    )
