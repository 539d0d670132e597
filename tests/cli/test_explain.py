import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bolab.cli.explain import find
from bolab.cli.main import main
from bolab.report.walkthrough.replay import Replay
from bolab.searchers.gp.surrogate import Surrogate
from tests.analysis.scripted import race, write_study
from tests.report.walkthrough.searches import search
from tests.studies import composed, run_study


def run(*args):
    """A study's journals, without its report."""
    assert run_study(*args, "jobs=1") == 0
    return composed(*args).folder


@pytest.fixture(scope="module")
def textbook(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text book=é")
    assert main(["explain", f"output={folder}"]) == 0
    return folder


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    axes = "objective=branin", "optimizer=random,gp_ei", "optimizer/acquisition=ei,pi,thompson"
    sizes = "optimizer.initial=3", "seeds=2", "budget=6"
    return run(*axes, *sizes, f"output={tmp_path_factory.mktemp('study')}")


def test_the_textbook_example_gives_the_textbook_numbers(textbook):
    table = pd.read_csv(textbook / "rounds.csv")
    first = table.iloc[0]
    assert first["param_lr"] == pytest.approx(0.02146, abs=5e-6)
    numbers = first[["incumbent", "mean", "sigma", "ei", "value"]].tolist()
    assert numbers == pytest.approx([-7.0, 1.190, 0.835, 8.190, 3.680], abs=5e-4)
    assert (table["exploit"] + table["explore"]).tolist() == pytest.approx(table["ei"].tolist())
    assert table["incumbent"][1:].tolist() == table["value"].cummax()[:-1].tolist()
    assert set(table["units"]) == {"objective"}
    assert len(list((textbook / "frames").glob("*.png"))) == len(table)


def test_the_textbook_curves_are_those_of_the_closed_form(textbook):
    piece = next(Replay(find(textbook, {}), ["lr"]).rounds([1])).reasons.slices["lr"]
    x, tried = np.log10(piece.x), np.array([-4.0, -1.0, 0.0])

    def kernel(a):
        return np.exp(-0.5 * ((a[:, None] - tried) / 0.6) ** 2)

    weights = np.linalg.solve(kernel(tried) + 1e-6 * np.eye(3), kernel(x).T).T
    mean, sigma = weights @ [-43, -7, -43], np.sqrt(1 - (weights * kernel(x)).sum(1))
    assert piece.band == pytest.approx(mean + np.outer([0, -1.96, 1.96], sigma), abs=1e-4)
    assert piece.truth == pytest.approx(-12 * (x + 2) ** 2 + 5)


def test_the_truth_is_of_the_seeds_own_instance(study):
    for found in Replay(find(study, {"seed": "1"}), ["x2"]).rounds([1, 2, 3]):
        piece = found.reasons.slices["x2"]
        assert np.interp(piece.chosen, piece.x, piece.truth) == pytest.approx(found.outcome.value)


def test_a_users_function_is_not_run_again(tmp_path):
    calls = tmp_path / "calls"
    code = f"def f(x):\n    open({str(calls)!r}, 'a').write('.')\n    return x * x\n"
    (tmp_path / "counted.py").write_text(code)
    problem = "function: counted.py:f\nspace: {x: {type: float, low: -1, high: 2}}"
    (tmp_path / "problem.yaml").write_text(problem)
    args = f"objective={tmp_path}/problem.yaml", "optimizer.initial=3", "budget=4"
    assert main(["tune", *args, f"output={tmp_path}/out"]) == 0
    assert main(["explain", f"{tmp_path}/out"]) == 0
    assert calls.read_text() == "...."
    assert "hidden truth" not in (tmp_path / "out" / "explain.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("words", "which", "warning"),
    [
        ([], "optimizer=gp_ei[acquisition=ei] seed=0", ""),
        (["optimizer=gp_ei", "seed=1"], "optimizer=gp_ei[acquisition=ei] seed=1", ""),
        (["optimizer=gp_ei[acquisition=pi]"], "=pi] seed=0", "Improvement, which is the dotted"),
        (["optimizer=gp_ei[acquisition=thompson]"], "=thompson]", "Sampling, which has no curve"),
    ],
)
def test_it_says_which_run_and_whether_ei_chose(study, tmp_path, capsys, words, which, warning):
    assert main(["explain", str(study), *words, "frames=1", f"output={tmp_path}"]) == 0
    out, err = capsys.readouterr()
    assert which in out and warning in err and bool(err) == bool(warning)
    assert warning in (tmp_path / "explain.html").read_text("utf-8")
    assert len(pd.read_csv(tmp_path / "rounds.csv")) == 3


def test_stale_frames_go_and_users_files_stay(study, tmp_path):
    (frames := tmp_path / "frames").mkdir()
    (frames / "round-009.png").touch()
    for count in ("frames=3", "frames=2"):
        assert main(["explain", str(study), count, "parameters=x2", f"output={tmp_path}"]) == 0
    assert {path.stem for path in frames.iterdir()} == {"round-001", "round-003", "round-009"}
    page = (tmp_path / "explain.html").read_text("utf-8")
    assert "along x2" in page and "along x1" not in page


def test_a_model_that_has_changed_since_is_owned_up_to(tmp_path, monkeypatch, capsys):
    search(tmp_path, trials=4)
    predict = Surrogate.predict
    monkeypatch.setattr(Surrogate, "predict", lambda *args: replace(predict(*args), median=9.0))
    assert main(["explain", str(tmp_path)]) == 0
    assert "In round 1, the rebuilt model does not predict" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("study optimizer=random", "no run with optimizer=random in which bolab's own GP"),
        ("other", "other has no run in which bolab's own GP"),
        ("nowhere", "not a bolab folder"),
        ("study objective=branim", "did you mean branin?"),
        ("study seed=7", "choose from 0, 1"),
        ("study parameters=x3", "'x3' is not searched"),
        ("study frames=0", "frames: expected a whole number"),
        ("study ouput=x", "did you mean output?"),
        ("study output=study/manifest.json", "is a file"),
        ("study other", "expected one folder"),
        ("objective=branin", "bolab explain DIR objective="),
        ("output=study", "to explain that study, run: bolab explain study"),
    ],
)
def test_bad_input_gets_one_line(study, tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(study, "study")
    write_study(tmp_path / "other", race(5))
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert main(["explain", *words.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before
