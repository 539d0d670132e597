"""bolab replaces, moves and deletes only what it wrote, and a folder knows its problem."""

import shutil
from pathlib import Path

import pytest

import bolab
from bolab.cli.main import main
from bolab.core.errors import InputError
from bolab.store import ownership
from bolab.store.ownership import replace_file
from bolab.tune.tuning import tune

SPACE = "space:\n  x: {type: float, low: 0, high: 1}\n"
QUICK = ["optimizer=random", "budget=1"]
COMMANDS = {
    "run": ["run", "objective=branin", *QUICK, "seeds=1", "jobs=1", "output=mine"],
    "tune": ["tune", "objective=./problem.yaml", *QUICK, "output=mine"],
    "ask": ["ask", "mine", "objective=./problem.yaml", *QUICK],
    "report": ["report", str(Path(__file__).with_name("format-1") / "study"), "output=mine"],
    "explain": [
        "explain",
        str(Path(__file__).with_name("format-1") / "project/gp_study"),
        "output=mine",
    ],
}


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project(".", 1)


def put(name, text="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def project(place, value, keys="metric: a\n"):
    put(f"{place}/job.sh", f'echo \'{{"a": {value}, "b": 0}}\'')
    put(f"{place}/problem.yaml", f"command: sh job.sh {{x}}\n{keys}{SPACE}")


def files(folder):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def values(*args):
    return [result.outcome.value for result in tune(list(args)).session.history.results]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(("run", name) for name in ("runs.csv", "summary.md", "config.yaml", "manifest.json")),
        *(("tune", name) for name in ("trials.parquet", "logs/trial-0.log", "best.yaml")),
        *(("ask", name) for name in ("config.yaml", "journal/search.jsonl", "asked/0")),
        *(("report", name) for name in ("report.html", "summary.tex")),
        ("explain", "rounds.csv"),
    ],
)
def test_a_file_of_the_users_is_refused_before_anything_is_written(capsys, command, name):
    put("mine/journal/monday.txt")
    put(f"mine/{name}")
    before = files("mine")
    assert main(COMMANDS[command]) == 2
    assert f"has a {name} that would be lost" in capsys.readouterr().err
    assert files("mine") == before


def test_only_a_file_as_bolab_wrote_it_is_replaced_or_removed():
    ownership.claim(Path("out"), ownership.REPORT)
    own, edited, theirs = paths = [Path(f"out/plots/{name}.png") for name in "abc"]
    for path in (own, edited, own):
        replace_file(path, b"line\n")
    own.write_bytes(b"line\r\n")
    for path in (edited, theirs):
        path.write_text("mine")
        with pytest.raises(InputError, match="would be lost"):
            replace_file(path, b"new")
    ownership.remove(paths)
    assert files("out/plots") == {str(edited): b"mine", str(theirs): b"mine"}


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_text("")])
def test_a_folder_whose_listing_is_lost_goes_on(lose):
    assert main(COMMANDS["ask"]) == main(["tell", "mine", "0", "1"]) == 0
    lose(Path("mine", ownership.LISTING))
    assert main(["ask", "mine", "budget=2"]) == main(["tell", "mine", "1", "0"]) == 0
    assert not list(Path("mine").glob("*edited*"))


def test_a_table_is_not_written_over_by_its_own_study(capsys):
    put("trials.csv", "x,y\n1,2\n2,3\n")
    put("t.yaml", "table: trials.csv\ntarget: y\nspace: [x]")
    assert main(["run", "objective=./t.yaml", *QUICK, "output=."]) == 2
    assert "trials.csv that would be lost" in capsys.readouterr().err


def test_a_new_start_moves_only_bolabs_logs():
    theirs = ["logs/train.log", "logs/trial-notes.log", "checkpoints/best.pt", "journal/a.txt"]
    for name in theirs:
        put(name)
    put("job.sh", "exit 1")
    assert values("objective=./problem.yaml", *QUICK, "output=.") == [None]
    project(".", 1)
    assert values("output=.") == [1]
    assert all(Path(name).read_text() == "mine" for name in theirs)
    assert {path.name for path in Path("failed-1/logs").iterdir()} <= {
        *("trial-0.log", "trial-0.stderr.log", "scores")
    }


@pytest.mark.parametrize(
    "command", [["ask", "lab"], ["ask", "lab", "--pending"], ["tell", "lab", "0", "5"]]
)
def test_a_stale_best_is_mended_by_the_next_command(command):
    tuner = bolab.Tuner(
        {"x": {"type": "int", "low": 1, "high": 9}}, optimizer="random", directory="lab"
    )
    tuner.tell(tuner.ask(), 5)
    stale = Path("lab/best.yaml").read_text()
    tuner.tell(tuner.ask(), 3)
    put("lab/best.yaml", stale)
    assert main(command) == 0
    assert Path("lab/best.yaml").read_text().startswith("# trial 1, value 3.0")
    assert not list(Path("lab").glob("*edited*"))
    put("lab/best.yaml", "mine")
    assert main(command) == 0
    assert Path("lab/best.edited-1.yaml").read_text() == "mine"


def test_another_problem_is_not_an_edit():
    project("a", 1)
    project("b", 2)
    assert values("objective=a/problem.yaml", *QUICK) == [1]
    with pytest.raises(InputError, match=r"another problem .*a.problem.yaml"):
        values("objective=b/problem.yaml", *QUICK)
    project("a", 1, "metric: b\n")
    with pytest.raises(InputError, match='metric was "a" and is now "b"'):
        values("objective=a/problem.yaml", *QUICK)
    project("a", 3)
    assert values("objective=a/problem.yaml", "budget=2") == [1, 3]


def test_another_task_of_a_family_is_another_problem():
    values("objective=branin", *QUICK)
    with pytest.raises(InputError, match="shift was true and is now false"):
        values("objective=branin", "objective.shift=false", *QUICK)


def test_the_metric_may_change_while_no_trial_has_a_value():
    assert main(["ask", "lab", "objective=./problem.yaml", *QUICK]) == 0
    project(".", 1, "metric: b\ndirection: maximize\n")
    assert values("objective=./problem.yaml", "output=lab") == [0]
    assert tune(["output=lab"]).stored.run.header.problem.goals[0].metric == "b"


@pytest.mark.parametrize("named", [[], ["objective=copy/problem.yaml"]])
def test_a_copied_project_runs_the_copy_and_a_moved_folder_the_original(named):
    project("first", 1)
    values("objective=first/problem.yaml", *QUICK, "output=first/results/p")
    shutil.copytree("first", "copy")
    project("copy", 2)
    assert values(*named, "output=copy/results/p", "budget=2") == [1, 2]
    shutil.copytree("first/results/p", "archive/2024/p")
    assert values("output=archive/2024/p", "budget=2") == [1, 1]
