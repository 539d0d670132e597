"""Sizes past which input is refused at once. Each is stated in the docs."""

from bolab.core.errors import InputError

PARAMETERS = 1_000
GOALS = 4
CONSTRAINTS = 200
CONSTRAINT_LENGTH = 5_000
RUNS = 200_000
WORKERS = 1_024
#: The highest fidelity over the lowest, for a scheduler that starts at the lowest.
FIDELITY_RATIO = 10_000
GP_OBSERVATIONS = 20_000
RELATED_SEARCHES = 500
SHARED_DESIGN = 20_000
TABLE_BYTES = 500_000_000
TABLE_ROWS = 1_000_000
WORKBOOK_CELLS = 2_000_000
#: Of one trial's output.
OUTPUT_BYTES = 100_000_000


def check_limit(count: int, limit: int, what: str, advice: str) -> None:
    if count > limit:
        raise InputError(f"{count:,} {what} is past the limit of {limit:,}; {advice}")
