"""What the commands share in reading their arguments. It imports nothing large."""

import argparse
from pathlib import Path
from typing import NoReturn

from bolab.core.errors import InputError

ELSEWHERE = "choose another with output=FOLDER"


class Parser(argparse.ArgumentParser):
    """A mistake is one line, like any other bad input."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def output_folder(given: str | Path) -> Path:
    if not given:
        raise InputError("output: expected a folder, as in output=results/mine")
    folder = Path(given).expanduser()
    nearest = next((path for path in (folder, *folder.parents) if path.exists()), None)
    if nearest and not nearest.is_dir():
        raise InputError(f"output: {nearest} is a file; {ELSEWHERE}")
    return folder
