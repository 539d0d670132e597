"""usage: bolab tell DIR TRIAL VALUE

Record the value of a trial from bolab ask. VALUE is a number, or failed (or nan) for a trial that
gave none. Telling a trial again corrects it, and the journal keeps both values.
"""

from pathlib import Path

from bolab.core.errors import InputError, one_line
from bolab.core.records import Outcome
from bolab.runtime.session import Session
from bolab.store.journal import Journal
from bolab.tune.by_hand import ByHand
from bolab.tune.folder import JOURNAL, existing_search, setting_line


def main(argv: list[str]) -> int:
    if {"-h", "--help"} & set(argv):
        print(__doc__, end="")
        return 0
    # Not argparse, which takes a value such as -1e-5 for an option.
    words = [word for word in argv if word != "--"]
    if len(words) != 3 or not words[1].isdecimal():
        raise InputError("expected a folder, a trial's id and a value, as in: bolab tell DIR 3 0.9")
    folder, number, outcome = Path(words[0]).expanduser(), int(words[1]), _outcome(words[2])
    stored = existing_search(folder)
    session = Session(stored.run.header, stored.entry.budget, Journal(folder / JOURNAL))
    earlier = ByHand(session, folder).tell(number, outcome)
    correction = f" (corrected from {_spelt(earlier)})" if earlier else ""
    print(f"trial {number}: {_spelt(outcome)}{correction}")
    if best := session.history.best:
        setting = setting_line(session.header.problem, best)
        print(one_line(f"best so far: {best.value:.6g}, in trial {best.trial}, with {setting}"))
    return 0


def _outcome(text: str) -> Outcome:
    if text.lower() in ("failed", "none", "null"):
        return Outcome(None, "failed", "it was reported as failed")
    try:
        return Outcome(float(text))
    except ValueError:
        raise InputError(
            f"expected a number such as 0.9 or -1e-3, or failed; got {text!r}"
        ) from None


def _spelt(outcome: Outcome) -> str:
    return "failed" if outcome.value is None else repr(outcome.value)
