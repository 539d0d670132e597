"""Users' text, made safe to show."""


def one_line(text: object) -> str:
    """Without the line breaks and escape codes that a terminal would obey."""
    joined = " ".join(line.strip() for line in str(text).splitlines())
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in joined)
