"""usage: bolab ask DIR [objective=./problem.yaml] [key=value ...]
       bolab ask DIR --pending

Print the next trial as JSON, or null when there is none. Give its value with bolab tell.

The first call names the problem, and may set budget=, optimizer=, seed= and history=.
--pending prints the trials that wait for a value, one a line, and asks for nothing.
"""

import json
from pathlib import Path
from types import SimpleNamespace

from bolab.core.errors import InputError, notify
from bolab.core.records import Trial
from bolab.runtime.session import Session
from bolab.store.provenance import command_line
from bolab.tune.by_hand import ByHand
from bolab.tune.folder import Stored, existing_search, stored_search
from bolab.tune.status import WHY_STOPPED


def main(argv: list[str]) -> int:
    if {"-h", "--help"} & set(argv):
        print(__doc__, end="")
        return 0
    if not argv or argv[0].startswith(("-", "objective=", "output=")):
        raise InputError("name the folder first, as in: bolab ask DIR objective=./problem.yaml")
    folder, args = Path(argv[0]).expanduser(), argv[1:]
    if args == ["--pending"]:
        for waiting in existing_search(folder).run.history.pending.values():
            print(_as_json(waiting))
        return 0
    by_hand = _open(folder, args, stored_search(folder))
    trial = by_hand.ask()
    if trial is None:
        notify(f"no trial: {_reason(by_hand.session)}")
    print(_as_json(trial) if trial else "null")
    return 0


def _open(folder: Path, args: list[str], stored: Stored | None) -> ByHand:
    from bolab.config.compose import single
    from bolab.data.merging import add_history
    from bolab.tune import setup
    from bolab.tune.folder import saved_config, write_config

    config = setup.inherit(single(args), args, folder, stored)
    if config["output"] or config["max_time"]:
        raise InputError("output= and max_time= belong to bolab tune; leave them out")
    # The journal knows all of a problem but a table's rows; a script may have moved since.
    recipe = config["objective"] or {}
    if config["objective_name"] or recipe.keys() & {"table", "benchmark"}:
        objective = setup.build_objective(config)
    else:
        problem = (stored or existing_search(folder)).run.header.problem
        objective = SimpleNamespace(problem=problem, target=recipe.get("target"))
    search = setup.plan_from(config, objective.problem, folder, stored)
    by_hand = ByHand(search.session(folder), folder)
    _ = by_hand.session.optimizer  # imports its model before other processes have to wait
    earlier = setup.read_history(config, objective, folder)
    if args:
        with by_hand.writing() as session:
            search.settle(session, folder, command_line("ask", [str(folder), *args]))
            if earlier:
                add_history(
                    session, earlier, saved_config(folder).get("history") == config["history"]
                )
            write_config(folder, search, history=config["history"])
    return by_hand


def _as_json(trial: Trial) -> str:
    return json.dumps({"id": trial.id, "params": trial.params, "fidelity": trial.fidelity})


def _reason(session: Session) -> str:
    if session.history.pending and not session.out_of_budget:
        return f"first tell the value of trial {', '.join(map(str, session.history.pending))}"
    return WHY_STOPPED["budget" if session.out_of_budget else "exhausted"]
