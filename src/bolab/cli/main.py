"""The ``bolab`` command. Each subcommand is imported only when it is called."""

import importlib
import os
import sys
from collections.abc import Sequence
from importlib import metadata

from bolab.core.errors import InputError, nearest, notify
from bolab.core.garbage import collect_rarely

COMMANDS = {
    "run": "compare optimisers on objectives; the same command again resumes",
    "tune": "search for the best setting of your own function or command",
    "ask": "print the next trial of a search that you run by hand",
    "tell": "record a trial's value",
    "report": "rebuild the tables and the report, or re-price a study",
    "bundle": "pack a study with your code and data, for a blind review",
    "verify": "run a bundle again, and check that it gives the stored trials",
    "explain": "draw a Gaussian-process search round by round",
    "list": "show the studies, objectives, optimisers and engines",
}

_EXAMPLES = """\
examples:
  bolab run
  bolab run objective=branin,mlp_digits optimizer=gp_ei,random seeds=10 budget=30
  bolab tune objective=./problem.yaml budget=15 output=results/lr
  bolab report results/default --eval-time 40min --deadline 10h

bolab COMMAND --help describes a command.
Exit status: 0 done, 1 a run failed, every trial did or a bundle differs, 2 bad input."""


def _usage() -> str:
    commands = "\n".join(f"  {name:<9}{purpose}" for name, purpose in COMMANDS.items())
    return f"usage: bolab COMMAND [key=value ...]\n\ncommands:\n{commands}\n\n{_EXAMPLES}"


def _dispatch(args: list[str]) -> int:
    if len(args) == 2 and args[0] == "help":
        args = [args[1], "--help"]
    if not args or args[0] in ("-h", "--help", "help"):
        print(_usage())
        return 0
    if args[0] in ("-V", "--version"):
        print(f"bolab {metadata.version('bolab')}")
        return 0
    if args[0] not in COMMANDS:
        raise InputError(f"unknown command {args[0]!r}; {nearest(args[0], COMMANDS)}")
    return int(importlib.import_module(f"bolab.cli.{args[0]}").main(args[1:]))


def main(argv: Sequence[str] | None = None) -> int:
    collect_rarely()
    try:
        status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`; Python would fail to flush again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        notify(f"bolab: {error}")
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        notify("bolab: interrupted; the same command resumes")
        return 130
    return status
