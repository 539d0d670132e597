"""``bolab bundle``: pack a study for a reviewer."""

from pathlib import Path

from bolab.config.arguments import Parser
from bolab.core.errors import one_line


def main(argv: list[str]) -> int:
    parser = Parser(
        prog="bolab bundle",
        usage="bolab bundle DIR [output=paper.zip] [include=FILE,FOLDER]",
        description="Pack a finished study with your code and data, the versions and the journals. "
        "Your paths, user name, host name and secrets are taken out, for a blind review.",
        epilog="output= is DIR's name with .zip by default. include= adds what your code reads "
        "without spelling out its name.",
    )
    folder, keys = parser.path_and_keys(argv, "DIR", "output", "include")
    from bolab.compare.bundle import bundle

    output = Path(keys.get("output") or f"{folder.resolve().name}.zip").expanduser()
    include = [Path(name).expanduser() for name in keys.get("include", "").split(",") if name]
    names = bundle(folder, output, include)
    for line in (*names[:50], *[f"and {len(names) - 50:,} more"] * (len(names) > 50)):
        print(one_line(f"added {line}"))
    print(one_line(f"Wrote {output}. Check it with: bolab verify {output} --trust"))
    return 0
