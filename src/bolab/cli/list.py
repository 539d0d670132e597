"""``bolab list``: each config group and its choices, read without importing any of them."""

from pathlib import Path

from bolab.config.arguments import Parser, options, search_path
from bolab.core.errors import InputError, nearest, one_line


def _description(file: Path) -> str:
    """A config's opening comment."""
    lines = file.read_text(encoding="utf-8", errors="replace").splitlines()
    first = next((line for line in lines if "@package" not in line), "")
    return first.lstrip("# ") if first.startswith("#") else ""


def main(argv: list[str]) -> int:
    parser = Parser("bolab list", description="Show the configs to choose from.")
    parser.add_argument("group", nargs="?", help="only this group, such as optimizer/kernel")
    parser.add_argument(
        "--config-dir", "-cd", action="append", type=Path, default=[], metavar="DIR"
    )
    args = parser.parse_args(argv)
    folders = search_path(args.config_dir)
    groups = sorted(
        {
            file.parent.relative_to(folder).as_posix()
            for folder in folders
            for kind in ("study", "objective", "optimizer", "engine")
            for file in (folder / kind).rglob("*.yaml")
        }
    )
    if args.group and args.group not in groups:
        raise InputError(f"unknown group {args.group!r}; {nearest(args.group, groups)}")
    for group in [args.group] if args.group else groups:
        print(one_line(group))
        for name, file in options(folders, group).items():
            print("  " + one_line(f"{name:<21} {_description(file)}"))
    return 0
