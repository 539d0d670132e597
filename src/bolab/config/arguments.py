"""What the commands share: their parser, and the folders of output and configs. Quick to import."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NoReturn

from bolab.core.errors import InputError, nearest

ELSEWHERE = "choose another with output=FOLDER"


class Parser(argparse.ArgumentParser):
    """A mistake is one line, like any other bad input."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")

    def path_and_keys(self, argv: list[str], what: str, *known: str) -> tuple[Path, dict[str, str]]:
        """For a command that takes one path, and some of the ``known`` keys as ``key=value``."""
        self.add_argument("words", nargs="+", metavar=what)
        paths, keys = paths_and_keys(self.parse_args(argv).words)
        refuse_unknown(keys, known)
        if len(paths) != 1:
            self.error(f"expected one {what}")
        return paths[0], keys


def paths_and_keys(words: Sequence[str]) -> tuple[list[Path], dict[str, str]]:
    """A word with ``=`` is a key and its value, unless it names a file or a folder."""
    pairs = [word for word in words if "=" in word and not Path(word).expanduser().exists()]
    paths = [Path(word).expanduser() for word in words if word not in pairs]
    return paths, dict(pair.split("=", 1) for pair in pairs)


def refuse_unknown(keys: Iterable[str], known: Sequence[str]) -> None:
    for key in keys:
        if key not in known:
            raise InputError(f"unknown key {key!r}; {nearest(key, known)}")


def output_folder(given: str | Path) -> Path:
    if not given:
        raise InputError("output: expected a folder, as in output=results/mine")
    folder = Path(given).expanduser()
    existing = next(filter(Path.exists, (folder, *folder.parents)), None)
    if existing and not existing.is_dir():
        raise InputError(f"output: {existing} is a file; {ELSEWHERE}")
    return folder


_PACKAGE = Path(__file__).parents[1]
#: Beside the code in a wheel, and at the top of a checkout.
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"


def search_path(config_dirs: Sequence[Path]) -> tuple[Path, ...]:
    for folder in config_dirs:
        if not folder.is_dir():
            raise InputError(f"--config-dir: {folder} is not a folder")
    return (*(folder.resolve() for folder in config_dirs), BUILT_IN)


def options(folders: Sequence[Path], group: str) -> dict[str, Path]:
    """Each choice of a group, with the file that wins."""
    files = (file for folder in reversed(folders) for file in (folder / group).glob("*.yaml"))
    return dict(sorted({file.stem: file for file in files}.items()))


def find(folders: Sequence[Path], group: str, name: str) -> Path:
    known = options(folders, group)
    if name not in known:
        raise InputError(f"unknown {group} {name!r}; {nearest(name, known)}")
    return known[name]


def is_path(name: str) -> bool:
    """Whether a choice is a file of the user's, rather than the name of a config."""
    return name.endswith((".yaml", ".yml", ".json")) or Path(name).name != name
