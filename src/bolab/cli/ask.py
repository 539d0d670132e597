"""usage: bolab ask DIR [objective=./problem.yaml] [n=8] [sheet=week1.xlsx] [key=value ...]
       bolab ask DIR --pending [sheet=again.xlsx]

Print the next trial as JSON, or null when there is none. Give its value with bolab tell.

The first call names the problem, and may set budget=, optimizer=, seed=, history= and related=.
n= asks for several trials at once, one a line.
confirm=9 has the next 9 trials run the leading settings again, each with a fresh seed.
sheet= writes them to a new .xlsx or .csv file instead, to be filled in for bolab tell sheet=.
--pending gives the trials that wait for a value, and asks for nothing.
--trust lets the folder run code of its own, such as your kernel.
"""

import json
import shlex
from dataclasses import replace
from pathlib import Path

from bolab.core.errors import InputError, notify, one_line, whole_number
from bolab.core.limits import WORKERS, check_limit
from bolab.core.records import CONFIRMATION, Trial
from bolab.runtime.session import Session
from bolab.store.manifest import command_line
from bolab.store.ownership import REPORT, WALKTHROUGH
from bolab.tune.request import Request, parse_request
from bolab.tune.search import mend_best, open_search, open_to_tell
from bolab.tune.status import WHY_STOPPED
from bolab.tune.tuner import Tuner


def main(argv: list[str]) -> int:
    if {"-h", "--help"} & set(argv):
        print(__doc__, end="")
        return 0
    if not argv or argv[0].startswith(("-", "objective=", "output=", "n=", "sheet=")):
        raise InputError("name the folder first, as in: bolab ask DIR objective=./problem.yaml")
    folder = Path(argv[0]).expanduser()
    own = dict(arg.split("=", 1) for arg in argv[1:] if arg.startswith(("n=", "sheet=")))
    args = [arg for arg in argv[1:] if not arg.startswith(("n=", "sheet="))]
    count, sheet = _count(own.get("n", "1")), "sheet" in own and Path(own["sheet"]).expanduser()
    if sheet:
        from bolab.data import laboratory  # pandas is slow to import

        laboratory.check_new_sheet(sheet, folder)
        if sheet.parent.resolve() == folder.resolve() and sheet.name in (*REPORT, *WALKTHROUGH):
            raise InputError(f"sheet: bolab writes a {sheet.name} of its own; choose another name")
    if "--pending" in args:
        if others := set(args) - {"--pending", "--trust"}:
            raise InputError(f"--pending changes nothing in the search; leave out {min(others)}")
        mend_best(folder)
        search = open_to_tell(folder)
        history = search.session.history
        unfinished = [r.trial for r in history.own_results if r.outcome.status == "partial"]
        trials = [*unfinished, *history.pending.values()]
    else:
        search = open_search(_request(folder, args, argv))
        tuner = Tuner._of(search)
        with search.writing() as session:
            session.confirm_in_all(search.request.confirm or 0)
            trials = tuner.ask_batch(count)
        if len(trials) < count:
            reason = _reason(search.session)
            notify(f"only {len(trials)} of {count}: {reason}" if trials else f"no trial: {reason}")
        if not (trials or sheet):
            print("null")
    if not sheet:
        for trial in trials:
            print(_as_json(trial, search.entry.seed))
    elif trials:
        if not (mark := laboratory.search_mark(folder)):
            with search.writing():  # so that two first sheets get one mark
                mark = laboratory.search_mark(folder, create=True)
        laboratory.write_sheet(sheet, search.problem, trials, mark)
        command = shlex.join(["bolab", "tell", str(folder), f"sheet={sheet}"])
        print(one_line(f"{sheet} lists {len(trials)} to run; fill in the results, then: {command}"))
    else:
        notify(f"{sheet} is not written, since it would be empty")
    return 0


def _count(text: str) -> int:
    count = whole_number("n", int(text) if text.isdecimal() else text)
    check_limit(count, WORKERS, "trials at once", "ask for fewer")
    return count


def _request(folder: Path, args: list[str], argv: list[str]) -> Request:
    trusted, args = "--trust" in args, [arg for arg in args if arg != "--trust"]
    if not args:
        return Request(folder=folder, trusted=trusted)
    return replace(parse_request(args, folder, trusted), command=command_line("ask", argv))


def _as_json(trial: Trial, seed: int) -> str:
    keys = {"id": trial.id, "params": trial.params, "fidelity": trial.fidelity}
    return json.dumps(keys | ({"seed": trial.seed(seed)} if trial.origin in CONFIRMATION else {}))


def _reason(session: Session) -> str:
    if rule := session.stop_rule() or (session.run.ending and session.run.ending.reason):
        return WHY_STOPPED[rule]
    if session.history.pending and not session.out_of_budget:
        return f"first tell the value of trial {', '.join(map(str, session.history.pending))}"
    return WHY_STOPPED["budget" if session.out_of_budget else "exhausted"]
