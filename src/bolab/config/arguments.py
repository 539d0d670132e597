"""What the commands share: their parser, and the folders of output and configs. Quick to import."""

import argparse
from collections.abc import Sequence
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
        words = self.parse_args(argv).words
        pairs = [word.split("=", 1) for word in words if "=" in word and not Path(word).exists()]
        for key in (key for key, _ in pairs if key not in known):
            raise InputError(f"unknown key {key!r}; {nearest(key, known)}")
        if len(paths := [word for word in words if word.split("=", 1) not in pairs]) != 1:
            self.error(f"expected one {what}")
        return Path(paths[0]).expanduser(), dict(pairs)


def output_folder(given: str | Path) -> Path:
    if not given:
        raise InputError("output: expected a folder, as in output=results/mine")
    folder = Path(given).expanduser()
    nearest = next((path for path in (folder, *folder.parents) if path.exists()), None)
    if nearest and not nearest.is_dir():
        raise InputError(f"output: {nearest} is a file; {ELSEWHERE}")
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
