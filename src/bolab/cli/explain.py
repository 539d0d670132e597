"""usage: bolab explain DIR [key=value ...]
       bolab explain [output=DIR] [budget=6] [optimizer/acquisition=ucb ...]

Replay a Gaussian-process search round by round, as explain.html, frames/ and rounds.csv. No
trial runs again. Without DIR, run the textbook example, in results/textbook, and explain that.

  objective=NAME    which run of DIR; by default the first that a GP searched, gp_ei first
  optimizer=NAME
  seed=0
  parameters=a,b    the parameters to draw a slice along; by default the first 23
  frames=20         how many rounds to draw, or all; by default up to 60
  output=DIR        where to write; by default DIR itself
"""

import shlex
import sys
from pathlib import Path

from bolab.core.errors import InputError, nearest
from bolab.core.text import one_line
from bolab.study.arguments import output_folder
from bolab.study.notices import notify

_TEXTBOOK = "study=textbook"


def main(argv: list[str]) -> int:
    if {"-h", "--help"} & set(argv):
        print(__doc__, end="")
        return 0
    from bolab.study.explanation import SELECTORS, find, sliced

    folders = [word for word in argv if "=" not in word or Path(word).is_dir()]
    if len(folders) > 1 or any(word.startswith("-") for word in folders):
        got = " ".join(folders)
        raise InputError(f"expected one folder and key=value, got {got}; see bolab explain --help")
    given = dict(word.split("=", 1) for word in argv if word not in folders)
    wanted = {key: given.pop(key) for key in SELECTORS if key in given}
    frames, names = _frames(given.pop("frames", None)), given.pop("parameters", "")
    output = output_folder(given.pop("output")) if "output" in given else None
    if not folders:
        if wanted:
            key = next(iter(wanted))
            raise InputError(f"{key}= chooses among a folder's runs: bolab explain DIR {key}=...")
        folder = _run_textbook(output or Path("results/textbook"), given)
    elif given:
        key, known = next(iter(given)), [*SELECTORS, "parameters", "frames", "output"]
        raise InputError(f"unknown key {key!r}; {nearest(key, known)}")
    else:
        folder = Path(folders[0]).expanduser()
    destination = output or folder
    subject = find(folder, wanted)
    parameters = sliced(subject.run.header.problem.space, names.split(",") if names else [])

    from bolab.report.walkthrough.output import PAGE, write
    from bolab.report.wording import counted

    run = " ".join(f"{key}={getattr(subject.entry, key)}" for key in SELECTORS)
    print(one_line(f"Explaining {counted(len(subject.trials), 'round')} of {run}"), flush=True)
    for warning in write(subject, parameters, frames, destination):
        notify(warning)
    print(one_line(f"Walkthrough: {destination / PAGE}, beside frames/ and rounds.csv"))
    return 0


def _frames(text: str | None) -> int | None:
    if text == "all":
        return sys.maxsize
    if text is not None and not (text.isdecimal() and len(text) < 10 and int(text)):
        raise InputError(f"frames: expected a whole number from 1, or all; got {text!r}")
    return int(text) if text else None


def _run_textbook(folder: Path, overrides: dict[str, str]) -> Path:
    from bolab.study.comparison import compare
    from bolab.study.output import earlier_study

    if "study" in overrides:
        raise InputError("study= belongs to bolab run; then give its folder to bolab explain")
    earlier = earlier_study(folder)
    if earlier and _TEXTBOOK not in earlier.command.split():
        raise InputError(
            f"output: {folder} holds another study, which the example would replace; "
            f"to explain that study, run: {shlex.join(['bolab', 'explain', str(folder)])}"
        )
    words = [f"{key}={value}" for key, value in overrides.items()]
    return compare([_TEXTBOOK, *words, f"output={folder}"]).folder
