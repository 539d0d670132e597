"""``bolab report``: rebuild a study's report, merge studies, or re-price one."""

import json
from dataclasses import asdict
from pathlib import Path

from bolab.config.arguments import Parser, output_folder, paths_and_keys, refuse_unknown
from bolab.core.clock import parse_duration
from bolab.core.errors import InputError, one_line
from bolab.store.manifest import NAME
from bolab.store.ownership import REPORT, check

_MERGED = Path("results/merged")


def _parser() -> Parser:
    parser = Parser(
        prog="bolab report",
        description="Rebuild the tables, figures and report.html from the journals. "
        "Nothing is evaluated again.",
        epilog=f"output=DIR writes the report there. Merged studies go to {_MERGED} by default; "
        "with a time, reference= or --json, nothing is written unless output= is given. "
        "reference=NAME tests that optimiser against each other one, and no other pair.",
    )
    parser.add_argument(
        "folders",
        nargs="+",
        metavar="DIR",
        help="several are merged; a file (objective, optimizer, seed, value) joins the study",
    )
    parser.add_argument("--eval-time", metavar="TIME", help="of a full evaluation, as in 40min")
    parser.add_argument("--deadline", metavar="TIME", help="say who leads by then, as in 10h")
    parser.add_argument("--json", action="store_true", help="print each objective's verdict")
    parser.add_argument("--all-figures", action="store_true", help="however many objectives")
    return parser


def _destination(given: str | None, folders: list[Path], plain: bool) -> Path:
    """A study's own tables are replaced only by the same study at its recorded times."""
    usual = folders[0] if plain else _MERGED
    output = usual if given is None else output_folder(given)
    is_input = output.resolve() in {folder.resolve() for folder in folders}
    if (is_input and not plain) or (not is_input and (output / NAME).exists()):
        raise InputError(
            f"{output} holds a study, whose tables would be lost; give another output="
        )
    check(output, REPORT, folders)
    return output


def main(argv: list[str]) -> int:
    args = _parser().parse_intermixed_args(argv)
    folders, keys = paths_and_keys(args.folders)
    refuse_unknown(keys, ["output", "reference", "--eval-time", "--deadline"])
    if not folders:
        raise InputError("name the folder of a study, as in: bolab report results/default")
    eval_time, deadline = (
        None if text is None else parse_duration(text, flag)
        for flag, text in (("--eval-time", args.eval_time), ("--deadline", args.deadline))
    )
    timed = eval_time is not None or deadline is not None
    reference, is_one = keys.get("reference"), len(folders) == 1
    plain = is_one and not timed and reference is None
    only_asks = (timed or args.json or (is_one and not plain)) and "output" not in keys
    output = None if only_asks else _destination(keys.get("output"), folders, plain)

    # Imported late, so that help and mistakes are answered at once.
    from bolab.report import terminal
    from bolab.report.results import rebuild
    from bolab.tune.search import mend_best

    for folder in folders:
        mend_best(folder)
    results = rebuild(folders, eval_time, deadline, reference)
    if output:
        from bolab.report.output import publish

        publish(results, output, args.all_figures)
    if args.json:
        print(json.dumps([asdict(verdict) for verdict in results.verdicts], indent=1))
        terminal.print_warnings(results)
        return 0
    terminal.print_ranking(results)
    if output:
        print(one_line(f"Report: {output / 'report.html'}"))
    return 0
