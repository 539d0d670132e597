"""usage: bolab ask DIR [objective=./problem.yaml] [key=value ...]
       bolab ask DIR --pending

Print the next trial as JSON, or null when there is none. Give its value with bolab tell.

The first call names the problem, and may set budget=, optimizer=, seed= and history=.
--pending prints the trials that wait for a value, one a line, and asks for nothing.
"""

import json
from pathlib import Path

from bolab.core.errors import InputError, notify
from bolab.core.records import Trial
from bolab.runtime.session import Session
from bolab.tune.search import Request, open_search
from bolab.tune.status import WHY_STOPPED
from bolab.tune.tuner import Tuner


def main(argv: list[str]) -> int:
    if {"-h", "--help"} & set(argv):
        print(__doc__, end="")
        return 0
    if not argv or argv[0].startswith(("-", "objective=", "output=")):
        raise InputError("name the folder first, as in: bolab ask DIR objective=./problem.yaml")
    folder, args = Path(argv[0]).expanduser(), argv[1:]
    if args == ["--pending"]:
        stored = open_search(Request(purpose="tell", folder=folder)).stored
        for waiting in stored.run.history.pending.values() if stored else ():
            print(_as_json(waiting))
        return 0
    search = open_search(_request(folder, args))
    trial = Tuner._of(search).ask()
    if trial is None:
        notify(f"no trial: {_reason(search.session)}")
    print(_as_json(trial) if trial else "null")
    return 0


def _request(folder: Path, args: list[str]) -> Request:
    if not args:
        return Request(folder=folder)
    from bolab.tune.arguments import parse_request  # Hydra is slow to import

    return parse_request(args, asked_in=folder)


def _as_json(trial: Trial) -> str:
    return json.dumps({"id": trial.id, "params": trial.params, "fidelity": trial.fidelity})


def _reason(session: Session) -> str:
    if session.history.pending and not session.out_of_budget:
        return f"first tell the value of trial {', '.join(map(str, session.history.pending))}"
    return WHY_STOPPED["budget" if session.out_of_budget else "exhausted"]
