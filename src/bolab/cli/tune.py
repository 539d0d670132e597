"""usage: bolab tune objective=./problem.yaml [key=value ...]

Search for the best setting of your own function or command. The same command again resumes.
The folder remembers max_time, stop_at and patience; give one the value null to lift it.

  budget=15         the cost to spend, in full evaluations
  output=DIR        the search's folder (default: results/<objective>)
  history=runs.csv  earlier results: a table, or another bolab folder
  related=may,june  searches on other tasks to learn from: folders or tables
  workers=4         trials in flight at once
  max_time=10h      start no trial after this much search time
  stop_at=0.95      start no trial once the best value is this good
  patience=10       start no trial after this many evaluations without a better result
  'enqueue={lr:1}'  try this setting first
  retry=3,5         run these failed trials again, or all of them with retry=all
  confirm=9         after the search, run the leaders 9 times in all on fresh seeds
  optimizer=NAME    default: gp_ei, or gp_halving when the problem has a fidelity
  seed=0
  engine=dask       run the trials on a Dask cluster
"""

from bolab.core.errors import notify


def main(argv: list[str]) -> int:
    if {"-h", "--help"} & set(argv):
        print(__doc__, end="")
        return 0
    from bolab.runtime.parallel import Interrupted
    from bolab.tune.status import all_failed, conclude, show_last_lines
    from bolab.tune.tuning import tune

    try:
        search = tune(argv)
    except Interrupted as signal:
        notify("bolab: interrupted; finished trials are kept, and the same command resumes")
        return signal.status
    conclude(search)
    if search.folder and all_failed(search.session.history):
        own = search.session.history.own_results
        first = next(result for result in own if not result.trial.other_task)
        since = " since the edit" * (first is not own[0])
        notify(f"bolab: every trial{since} failed; the first with: {first.outcome.error}")
        show_last_lines(search.folder, first.trial)
        if all(result.outcome.failed for result in own):
            notify("bolab: once that is fixed, the same command starts again with the whole budget")
        return 1
    return 0
