"""``bolab verify``: run a bundle again."""

from bolab.config.arguments import Parser
from bolab.core.errors import InputError, one_line


def main(argv: list[str]) -> int:
    parser = Parser(
        prog="bolab verify",
        usage="bolab verify BUNDLE --trust [sample=N] [jobs=N]",
        description="Run a bundle, or its unpacked folder, again in a temporary folder. The exit "
        "status is 0 only if every trial is as stored; otherwise the first that differs is named.",
        epilog="--trust lets it run the bundle's code. sample=N runs only N runs, drawn at random.",
    )
    source, keys = parser.path_and_keys(
        [w for w in argv if w != "--trust"], "BUNDLE", "sample", "jobs"
    )
    for key, value in keys.items():
        if not (value.isdecimal() and int(value)):
            raise InputError(f"{key}: expected a whole number from 1 up, got {value!r}")
    if "--trust" not in argv:
        raise InputError(
            f"verifying {source} runs its authors' code with your rights; read its config.yaml and "
            "project/, and if you trust them, add --trust"
        )
    from bolab.compare.verify import verify

    is_same, sentence = verify(source, **{key: int(value) for key, value in keys.items()})
    print(one_line(sentence))
    return 0 if is_same else 1
