"""Lines for the person at the terminal."""

import sys


def one_line(text: str) -> str:
    """Users' text may hold line breaks and escape codes, which a terminal would obey."""
    joined = " ".join(line.strip() for line in text.splitlines())
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in joined)


def notify(text: str) -> None:
    print(one_line(text), file=sys.stderr, flush=True)
