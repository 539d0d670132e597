"""``bolab run``: compare optimisers on objectives."""

import sys
from collections import Counter
from typing import TYPE_CHECKING

from bolab.core.errors import one_line

if TYPE_CHECKING:
    from bolab.config.settings import Settings

_HELP = """\
usage: bolab run [key=value ...] [--config-dir DIR] [--dry-run | --cfg job]

Runs each optimiser on each objective for each seed. A comma list is an axis of the study, and
the same command again resumes.

  study=NAME            a study from bolab list, or a file such as results/x/config.yaml
  objective=a,b         names from bolab list, or problem files such as ./problem.yaml
  optimizer=a,b         names from bolab list
  optimizer/kernel=a,b  a nested group: also searcher, model, acquisition, warp and design
  objective.KEY=a,b     a nested setting, for the choices that have it; likewise optimizer.KEY
  seeds=8               a count, or a list such as [0,3]
  budget=30             the cost of a run, in full evaluations; or a formula such as 10*dim
  budgets.NAME=300      the budget of one optimiser, objective or task
  shared_design=5       so many first trials are the same for every optimiser; or 2*dim
  reference=NAME        test this optimiser against each other one, and not every pair
  run_on=false          baselines stop at their budget, even where going on is cheap
  max_seeds.NAME=4      fewer seeds for one optimiser
  max_time=10min        a run starts no trial once its clock passes this
  workers=1             simulated trials in flight in one run
  batch=1               above 1, trials run in synchronous rounds of so many
  history=runs.csv      earlier results that each run starts from
  related=5             each run is handed searches on so many other tasks; or a table or folder
  jobs=N                runs at once; by default the usable cores
  engine=local          or dask, or slurm
  output=DIR            by default results/<study>; it may hold ${now:%Y-%m-%d_%H-%M}

  --config-dir DIR      your own configs, which add to and replace the built-in ones
  --dry-run             check everything, and print the plan and the resolved config
  --cfg job             only print the resolved config"""


def main(argv: list[str]) -> int:
    if "-h" in argv or "--help" in argv:
        print(_HELP)
        return 0
    from bolab.config import compose
    from bolab.config.overrides import parse_arguments
    from bolab.config.yaml_files import dump_yaml

    arguments = parse_arguments(argv)
    if arguments.preview == "--cfg":
        print(dump_yaml(compose.study(arguments).model_dump(exclude_defaults=True)), end="")
        return 0
    if arguments.preview:
        return _dry_run(compose.study(arguments))
    from bolab.compare.comparison import compare

    comparison = compare(argv)
    print(comparison.ranking, end="", flush=True)
    print(comparison.warnings, end="", file=sys.stderr)
    print(one_line(f"Report: {comparison.folder / 'report.html'}"))
    return 1 if comparison.failures else 0


def _dry_run(settings: "Settings") -> int:
    from bolab.compare.comparison import checked_plan
    from bolab.compare.folder import describe, run_progress

    plan, folder = checked_plan(settings), settings.folder
    print(describe(settings, plan.files))
    seeds = Counter((entry.objective, entry.optimizer, entry.budget) for entry in plan.entries)
    for (objective, optimizer, budget), count in seeds.items():
        end = f"budget {budget:g}" if budget else "until max_time"
        print(one_line(f"# {optimizer} on {objective}: {count} seed{'s' * (count > 1)}, {end}"))
    done = sum(run_progress(folder, plan.jobs[entry.journal]).finished for entry in plan.entries)
    where = f"on engine {settings.engine.name}, into {folder}"
    runs = f"{len(plan.entries):,} run{'s' * (len(plan.entries) > 1)}"
    print(one_line(f"# {runs} ({done:,} already done), {where}"))
    return 0
