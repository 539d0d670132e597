"""Only a result of today's task is the answer."""

import json
import os
import random
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

import bolab
from bolab.cli.main import main
from bolab.core.errors import InputError
from bolab.core.noise import shows_noise
from bolab.runtime.parallel import ParallelWorkers
from bolab.tune.status import answer_lines, conclusion
from bolab.tune.tuning import tune

SPACE = {"n": {"type": "int", "low": 1, "high": 40}}
#: Gives n, plus each number that it is handed.
JOB = 'echo "loss=$(($1 + $(cat $2) + ${3:-0} + ${SHIFT:-0}))"\n'
COMMAND = "sh job.sh {n} data.txt"


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    Path("job.sh").write_text(JOB)
    Path("data.txt").write_text("0")
    problem()


def problem(**keys):
    keys = {"command": COMMAND, "metric": "loss", "space": SPACE} | keys
    Path("p.yaml").write_text(json.dumps({k: v for k, v in keys.items() if v is not None}))


def search(output, *args):
    return tune(["objective=./p.yaml", "optimizer=random", f"output={output}", *args])


def in_best_file(folder):
    text = Path(folder, "best.yaml").read_text()
    return yaml.safe_load(text)["n"], float(text.splitlines()[0].split()[-1])


#: Each adds 100 to every value.
EDITS = {
    "data": lambda: Path("data.txt").write_text("100"),
    "script": lambda: Path("job.sh").write_text(JOB.replace("$1", "$1 + 100")),
    "argument": lambda: problem(command=f"{COMMAND} 100"),
    "env": lambda: problem(env={"SHIFT": 100}),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("how", [("week2", "budget=2", "history=week1"), ("week1", "budget=6")])
def test_after_an_edit_the_old_best_counts_once_it_has_run_again(edit, how):
    old = search("week1", "budget=4").recommended()
    EDITS[edit]()
    history = search(*how).session.history
    again = history.results[4]
    assert (again.trial.origin, again.trial.params) == ("rerun", old.params)
    assert [result.trial.other_task for result in history.results] == [True] * 4 + [False] * 2
    n, value = in_best_file(how[0])
    assert value == n + 100 == history.best.value <= old.value + 100
    assert bolab.load(how[0]).trials.best_value.iloc[-1] == value
    assert shows_noise(history) is None
    assert len(search(*how).session.history.results) == 6


@pytest.mark.parametrize("source", ["week1", "week1/trials.csv", "study", "study/trials.csv"])
def test_how_a_task_is_searched_is_no_part_of_it(source):
    command = "run seeds=1 jobs=1 output=study" if "study" in source else "tune output=week1"
    assert main([*command.split(), "objective=./p.yaml", "optimizer=random", "budget=4"]) == 0
    problem(space={"n": {"type": "int", "low": 1, "high": 90}}, timeout="1h")
    same = search("same", "budget=1", f"history={source}").session.history
    assert not any(trial.advisory or trial.origin == "rerun" for trial in same.trials.values())
    EDITS["data"]()
    other = search("other", "budget=1", f"history={source}")
    assert other.recommended().value == min(r.outcome.value for r in same.results[:4]) + 100


def test_a_timeout_a_move_and_an_undone_edit_change_no_task(capsys):
    best = search("a", "budget=3").recommended()
    problem(timeout="1h")
    search("a", "budget=4")
    problem(timeout="2h")
    os.chdir(shutil.copytree(".", "../copy"))
    assert search("a").recommended().value <= best.value
    assert "changed" not in capsys.readouterr().err
    EDITS["data"]()
    search("a", "budget=5")
    Path("data.txt").write_text("0")
    history = search("a").session.history
    assert [result.trial.other_task for result in history.results] == [False] * 4 + [True]


def test_the_gap_between_two_tasks_is_no_sign_of_noise():
    problem(noisy=True, space={"n": {"type": "int", "low": 1, "high": 2}})
    search("a", "budget=3")
    EDITS["data"]()
    assert shows_noise(search("a", "budget=6").session.history) is False


def test_a_file_that_the_trials_write_is_no_input():
    Path("job.sh").write_text('echo "$1" >> "$2"; echo "loss=$1"')
    problem(command="sh job.sh {n} model.bin")
    search("a", "budget=3")
    history = search("b", "budget=2", "history=a").session.history
    assert not any(trial.advisory for trial in history.trials.values())


@pytest.mark.parametrize(
    ("keys", "file"),
    [
        ({"command": "sh job.sh {n} data"}, "data/part/a.txt"),
        ({"command": "sh job.sh {n} data/part/scores.db"}, "data/part/scores.db"),
        ({"command": "sh job.sh {n}", "env": {"DATA": "data/part/a.txt"}}, "data/part/a.txt"),
    ],
)
def test_an_input_may_be_a_folder_a_variable_or_named_like_an_output(keys, file):
    Path("job.sh").write_text('echo "loss=$(($1 + $(find ${2:-$DATA} -type f | xargs cat)))"')
    Path(file).parent.mkdir(parents=True)
    Path(file).write_text("0")
    problem(**keys)
    search("a", "budget=2")
    assert search("b", "budget=1", "history=a").session.history.results[-1].trial.origin == "random"
    Path(file).write_text("100")
    assert search("c", "budget=1", "history=a").recommended().value > 100
    assert search("a", "budget=3").recommended().value > 100


@pytest.mark.parametrize("file", ["helper.py", "offset.csv"])
def test_an_input_may_be_named_only_in_the_code(file):
    Path("job.sh").write_text("python t.py $1")
    Path("t.py").write_text("import sys, helper\nprint(int(sys.argv[1]) + helper.offset)")
    Path("helper.py").write_text("offset = int(open('offset.csv').read()) + 0")
    Path("offset.csv").write_text("0")
    problem(command="sh job.sh {n}", metric=None, env={"PYTHONDONTWRITEBYTECODE": 1})
    search("a", "budget=1")
    Path(file).write_text(Path(file).read_text().replace("0", "100"))
    assert search("a", "budget=2").recommended().value > 100


@pytest.mark.parametrize("during", [0, 1])
def test_a_config_that_the_code_names_may_be_edited_while_a_trial_runs(during):
    edit = f"if [ $BOLAB_TRIAL = {during} ]; then echo 100 > offset.yaml; fi"
    Path("job.sh").write_text(f'echo "loss=$(($1 + $(cat offset.yaml)))"; {edit}')
    Path("offset.yaml").write_text("0")
    problem(command="sh job.sh {n}")
    history = search("a", "budget=6").session.history
    assert all(r.trial.other_task for r in history.results if r.outcome.value < 100)
    assert history.best.value > 100


def test_a_file_that_a_diverged_trial_did_not_write_is_still_output():
    diverges = "if [ $BOLAB_TRIAL = 1 ]; then echo loss=nan; exit; fi"
    Path("job.sh").write_text(f'{diverges}; echo "$1" >> "$2"; echo "loss=$1"')
    problem(command="sh job.sh {n} model.bin")
    assert not any(t.advisory for t in search("a", "budget=4").session.history.trials.values())


def test_a_folder_that_one_trial_fills_is_no_edit():
    Path("job.sh").write_text('test $BOLAB_TRIAL = 1 && touch "$2/downloaded"; echo "loss=$1"')
    Path("data").mkdir()
    problem(command="sh job.sh {n} data")
    assert not any(t.advisory for t in search("a", "budget=4").session.history.trials.values())


def test_a_result_that_had_a_further_parameter_is_another_task_s():
    Path("t.py").write_text("def f(n, m=100): return n + m")
    keys = {"command": None, "metric": None, "function": "t.py:f"}
    problem(**keys, space=SPACE | {"m": {"type": "int", "low": 0, "high": 9}})
    search("a", "budget=3")
    problem(**keys)
    assert search("b", "budget=1", "history=a").recommended().value > 100


def test_without_budget_for_a_rerun_there_is_no_answer():
    old = search("a", "budget=3").recommended()
    EDITS["data"]()
    lines = "\n".join(conclusion(search("a")))
    assert "Best" not in lines and not Path("a/best.yaml").exists()
    assert f"trial {old.trial} gave loss {old.value:g}, with n={old.params['n']}" in lines


@pytest.mark.parametrize("last", [1, 3])
def test_the_closing_lines_name_the_version_after_an_edit_during_the_search(last):
    Path("data.txt").rename("data.sh")  # code, which is never taken for a trial's output
    Path("job.sh").write_text(f"{JOB}if [ $BOLAB_TRIAL = {last} ]; then echo 100 > data.sh; fi")
    problem(command="sh job.sh {n} data.sh")
    done = search("a", "budget=4")
    answer, history = done.recommended(), done.session.history
    lines = "\n".join(conclusion(done))
    assert f"version {history.told[answer.trial].code}" in lines
    if last == 1:
        assert history.trials[2].origin == "rerun" and answer.value == answer.params["n"] + 100
    else:
        assert "edited after the last trial began" in lines and answer.value == answer.params["n"]


def test_no_trial_goes_on_from_another_version_s_checkpoint():
    script = """
def f(n, epochs, checkpoint_dir):
    state = checkpoint_dir / "offset"
    if not state.exists():
        state.write_text("OFFSET")
    return n + int(state.read_text())
"""
    fidelity = {"name": "epochs", "low": 1, "high": 3, "resumable": True}
    problem(command=None, metric=None, function="t.py:f", fidelity=fidelity)
    for offset, budget in (("0", 1), ("100", 5)):
        Path("t.py").write_text(script.replace("OFFSET", offset))
        done = search("a", f"budget={budget}", "optimizer=successive_halving")
    assert done.recommended().fidelity == 3
    assert min(r.outcome.value for r in done.session.history.results if not r.trial.advisory) > 100


def test_bolab_ask_sees_an_edit_of_the_problem_that_it_names(capsys):
    ask = ["ask", "a", "objective=./p.yaml", "optimizer=random"]
    assert main([*ask, "n=2"]) == main(["tell", "a", "0", "7"]) == 0
    first = json.loads(capsys.readouterr().out.splitlines()[0])
    EDITS["data"]()
    assert main(ask) == 0
    assert json.loads(capsys.readouterr().out)["params"] == first["params"]
    assert main(["tell", "a", "1", "1"]) == main(["tell", "a", "2", "107"]) == 0
    assert in_best_file("a") == (first["params"]["n"], 107)


def test_a_new_parameter_without_a_default_gets_one_line(capsys):
    search("a", "budget=4")
    wider = {"command": f"{COMMAND} {{m}}", "space": SPACE | {"m": dict(SPACE["n"])}}
    problem(**wider)
    with pytest.raises(InputError, match="give m a `default`"):
        search("a")
    capsys.readouterr()
    search("b", "budget=1", "history=a")
    [line] = [line for line in capsys.readouterr().err.splitlines() if "left out" in line]
    assert "trial 0 and 3 more" in line and "give m a `default`" in line
    wider["space"]["m"]["default"] = 1
    problem(**wider)
    assert len(search("c", "budget=1", "history=a").session.history.results) == 5


def test_a_campaign_with_a_new_choice_goes_on_with_every_experiment(capsys):
    def campaign(*choices):
        space = SPACE | {"solvent": {"type": "categorical", "choices": choices}}
        problem(command=None, metric=None, space=space)

    ask = ["ask", "my lab", "objective=./p.yaml", "optimizer=random"]
    campaign("water", "ethanol")
    assert main([*ask, "n=4"]) == 0
    for told in (["3", "0.5"], ["0", "failed"], ["2", "0.7"]):
        assert main(["tell", "my lab", *told]) == 0
    campaign("water", "ethanol", "acetone")
    capsys.readouterr()
    assert main([*ask, "n=2", "sheet=next.csv"]) == 2
    _, *line = shlex.split(capsys.readouterr().err.rpartition(" with: ")[2])
    assert main(line) == 0 and Path("next.csv").exists()
    assert main([word for word in line if "sheet=" not in word]) == 0  # nothing comes twice
    assert main(["tell", "my lab-2", "1", "0.1"]) == main(["tell", "my lab", "1", "0.1"]) == 0
    old, new = (bolab.load(name).trials.set_index("trial") for name in ("my lab", "my lab-2"))
    columns = ["status", "value", "param_n", "param_solvent"]
    assert old[columns].sort_index().equals(new[columns].sort_index())
    assert in_best_file("my lab-2")[1] == 0.1


def test_a_tuner_s_refusal_has_its_own_arguments():
    bolab.Tuner(SPACE, optimizer="random", directory="lab").ask()
    wider = {"n": SPACE["n"] | {"high": 50}}
    with pytest.raises(InputError, match=r"history='.*lab', directory='.*lab-2'"):
        bolab.Tuner(wider, directory="lab")
    tuner = bolab.Tuner(wider, optimizer="random", history="lab", directory="lab-2")
    assert [trial.id for trial in tuner.pending] == [0]


@pytest.mark.parametrize("rule", ["stop_at=20", "patience=2", "max_time=0.001s"])
def test_a_folder_remembers_what_ends_its_search(rule):
    key = rule.partition("=")[0]
    count = len(search("a", rule).session.history.results)
    for args in ([], ["budget=30"]):
        session = tune(["output=a", *args]).session
        assert (len(session.history.results), session.run.ending.reason) == (count, key)
    assert bolab.Tuner(SPACE, directory="a").ask() is None
    lifted = tune(["output=a", f"{key}=null", f"budget={count + 1}"]).session
    assert lifted.run.ending.reason == "budget"
    assert tune(["output=a", f"budget={count + 2}"]).session.history.spent == count + 2


def test_a_best_file_that_cannot_be_replaced_ends_no_search(monkeypatch, capsys):
    replace, refusals = Path.replace, [PermissionError(13, "in use")] * 3

    def as_on_windows(draft, path):
        if path.name == "best.yaml" and refusals:
            raise refusals.pop()
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    best = search("a", "budget=5").recommended()
    assert not refusals and in_best_file("a") == (best.params["n"], best.value)
    assert capsys.readouterr().err.count("best.yaml is out of date") == 1


@pytest.mark.parametrize("seed", range(4))
def test_the_answer_is_always_what_today_s_task_gave(seed, monkeypatch):
    """Over random sequences of history, edits, corrections, stops, confirmations and resumes."""
    rng, confirms = random.Random(seed), random.Random(seed + 1)
    # The value is n, plus a digit for each part of the task. Each run is entered in a ledger.
    script = """
value=$(($1 + $(cat $2) + $3 + SHIFT + OFFSET))
echo "$1 $value" >> ledger
echo "loss=$value"
"""
    task = dict.fromkeys([100, 1_000, 10_000, 100_000], 0)
    folders, corrections, name = {}, {}, "s0"

    def write_task():
        data, argument, shift, offset = (unit * digit for unit, digit in task.items())
        Path("data.txt").write_text(str(data))
        Path("job.sh").write_text(script.replace("OFFSET", str(offset)))
        space = {"n": {"type": "int", "low": 1, "high": 6}}
        keys = {"env": {"SHIFT": shift}, "timeout": rng.choice([60, 90]), "noisy": True}
        problem(command=f"{COMMAND} {argument}", space=space, **keys)
        return data + argument + shift + offset

    def interrupted(*args):
        def collect(self):
            raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(ParallelWorkers, "collect", collect)
            search(name, *args)

    answers = others = confirmed = 0
    for step in range(8):
        if step and rng.random() < 0.6:
            task[rng.choice(list(task))] ^= 1
        offset, args = write_task(), []
        if folders and rng.random() < 0.35:
            args, name = [f"history={rng.choice(list(folders))}"], f"s{step}"
        if name not in folders or rng.random() < 0.8:
            folders[name] = folders.get(name, 0) + rng.randint(1, 3)
            if rng.random() < 0.3:
                interrupted(*args, f"budget={folders[name]}", "stop_at=null")
                task[rng.choice(list(task))] ^= rng.random() < 0.5
                offset = write_task()
        args += [f"budget={folders[name]}", f"stop_at={rng.choice(['null', offset + 2])}"]
        if confirms.random() < 0.4:
            args.append(f"confirm={confirms.choice([1, 3, 6])}")
        done = search(name, *args)
        if rng.random() < 0.4:  # a correction takes half a unit off, and keeps the task's digits
            result = rng.choice(done.session.history.results)
            corrected = int(result.outcome.value + 0.5) - 0.5
            assert main(["tell", name, str(result.trial.id), str(corrected)]) == 0
            corrections[int(corrected + 0.5)] = corrected
            done = search(name, *args)

        ledger = {int(line.split()[1]) for line in Path("ledger").read_text().splitlines()}
        results = done.session.history.results
        others += any(result.trial.other_task for result in results)
        if (answer := done.recommended()) is None:
            assert not Path(name, "best.yaml").exists()
            assert not [r for r in results if r.trial.cost and 0 < r.outcome.value - offset <= 6]
            continue
        answers += 1
        assert in_best_file(name) == (answer.params["n"], answer.value)
        truth = answer.params["n"] + offset
        assert truth in ledger
        if answer.value not in (truth, corrections.get(truth)):
            assert corrections[truth] < answer.value < truth and answer.runs > 1
        is_mean = answer.runs > 1 or answer.confirmed
        assert ("mean of" in " ".join(answer_lines(done, answer))) == is_mean
        assert ("mean of" in Path(name, "best.yaml").read_text()) == is_mean
        confirmed += answer.confirmed
    assert answers >= 4 and others and confirmed
