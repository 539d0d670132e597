"""The steps of ``bolab run`` one by one, since drawing the report is its slowest."""

from bolab.compare.comparison import checked_plan, executed
from bolab.config import compose
from bolab.config.overrides import parse_arguments


def composed(*args):
    return compose.study(parse_arguments(args))


def planned(*args):
    return checked_plan(composed(*args))


def run_study(*args):
    """Run a study up to its last journal, and give the number of failed runs."""
    with executed(composed(*args), "bolab run") as (_, failures):
        return failures
