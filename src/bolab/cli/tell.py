"""usage: bolab tell DIR TRIAL VALUE

Record the value of a trial from bolab ask. VALUE is a number, or failed (or nan) for a trial that
gave none. Telling a trial again corrects it, and the journal keeps both values.
"""

from pathlib import Path

from bolab.core.errors import InputError, one_line
from bolab.core.records import Outcome
from bolab.tune.search import Request, open_search
from bolab.tune.status import setting_line
from bolab.tune.tuner import Tuner


def main(argv: list[str]) -> int:
    if {"-h", "--help"} & set(argv):
        print(__doc__, end="")
        return 0
    # Not argparse, which takes a value such as -1e-5 for an option.
    words = [word for word in argv if word != "--"]
    if len(words) != 3 or not words[1].isdecimal():
        raise InputError("expected a folder, a trial's id and a value, as in: bolab tell DIR 3 0.9")
    folder, number, outcome = Path(words[0]).expanduser(), int(words[1]), _outcome(words[2])
    search = open_search(Request(purpose="tell", folder=folder))
    told = search.stored.run.history.results if search.stored else []
    earlier = next((result.outcome for result in told if result.trial.id == number), None)
    Tuner._of(search).tell(number, outcome)
    correction = f" (corrected from {_spelt(earlier)})" if earlier else ""
    print(f"trial {number}: {_spelt(outcome)}{correction}")
    if best := search.recommended():
        setting = setting_line(search.problem, best)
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
