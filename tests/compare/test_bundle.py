import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

from bolab.cli.main import main
from bolab.report.results import load
from bolab.store.blinding import Blinder

METHOD = """\
# Written by Mirabel on lab-node7.
import numpy as np
from steps import STEP


class Climb:
    def __init__(self, dim, seed):
        self.rng, self.best, self.loss = np.random.default_rng(seed), np.full(dim, 0.5), np.inf

    def ask(self):
        return self.rng.normal(self.best, STEP).clip(0, 1)

    def tell(self, x, loss):
        if loss < self.loss:
            self.best, self.loss = x, loss
"""
SCRIPT = """\
import sys
API_KEY = "sk-4f9a77c01b"
x = float(sys.argv[1])
shift = float(open(sys.argv[2]).read()) + float(open("{project}/data/more.json").read())
if x > 0.8:
    raise OSError("no luck in " + __file__)
print("loss:", (x - shift) ** 2)
"""
SECRET = "tok-93ab41e7c"
#: A process of its own, so that the tests' own process never imports the author's modules.
STUDY = "import sys; from studies import run_study; run_study(*sys.argv[1:])"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A bundle of a user's method on a table and a script. The project is gone."""
    top = tmp_path_factory.mktemp("author")
    project = top / "mirabel" / "my paper"
    space = "space: {x: {type: float, low: 0, high: 1}}\n"
    files = {
        "climb.py": METHOD,
        "steps.py": "STEP = 0.3\n",
        "conf/optimizer/climb.yaml": "_target_: climb.Climb\n",
        "data/yields.csv": "x,y\n" + "".join(f"{i / 40},{(i - 9) ** 2}\n" for i in range(41)),
        "data/table.yaml": f"table: yields.csv\ntarget: y\ndirection: minimize\n{space}",
        "data/shift.txt": "0.2",
        "data/more.json": "0.1",
        "train.py": SCRIPT.format(project=project),
        "script.yaml": f"command: {sys.executable} train.py {{x}} data/shift.txt\n{space}"
        f"metric: loss\ndirection: minimize\nenv: {{TRACKER_TOKEN: {SECRET}}}\n",
        "earlier.csv": "x,value\n0.5,121\n",
        "diary.txt": "not part of the study",
    }
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    args = "objective=data/table.yaml,./script.yaml optimizer=climb,random seeds=1 budget=4 jobs=1"
    args += " history=earlier.csv output=results/s --config-dir conf"
    paths = [*sys.path, str(Path(__file__).parents[1])]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, paths))}
    subprocess.run([sys.executable, "-c", STUDY, *args.split()], cwd=project, env=env, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("getpass.getuser", lambda: "mirabel")
        patch.setattr("socket.gethostname", lambda: "lab-node7")
        command = ["bundle", str(project / "results/s"), f"output={top / 'paper.zip'}"]
        command += [f"include={project / 'data/more.json'}"]
        (project / "steps.py").write_text("STEP = 0.4\n")
        assert main(command) == 2, "code that the study did not run must be refused"
        (project / "steps.py").write_text(files["steps.py"])
        assert main(command) == 0
    shutil.rmtree(top / "mirabel")
    return top / "paper.zip"


@pytest.fixture
def unpacked(made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRACKER_TOKEN", "the reviewer's")
    with ZipFile(made) as archive:
        archive.extractall(tmp_path / "paper")
    return tmp_path / "paper"


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_a_bundle_holds_the_study_and_nothing_of_its_author(made, unpacked):
    files = contents(unpacked)
    own = "climb.py steps.py train.py earlier.csv data/yields.csv data/shift.txt data/more.json"
    assert {n for n in files if n.startswith("project")} == {f"project/{n}" for n in own.split()}
    everything = repr(files).lower()
    for private in ("mirabel", "lab-node7", SECRET, "sk-4f9a", str(made.parent), sys.executable):
        assert private.lower() not in everything
    assert b"numpy==" in files["constraints.txt"] and b"TRACKER_TOKEN" in files["README.md"]
    assert len(load(unpacked).runs.query("status == 'ok'")) == 4


def test_a_bundle_verifies_elsewhere_and_leaves_nothing(made, unpacked, capsys):
    before = contents(unpacked.parent)
    assert main(["verify", str(made), "--trust", "jobs=1"]) == 0
    assert "4 of 4 runs were run again, and all 20 trials are the same" in capsys.readouterr().out
    assert contents(unpacked.parent) == before


def test_a_changed_line_of_the_method_fails_even_a_sample(unpacked, capsys):
    method = unpacked / "project" / "climb.py"
    method.write_text(method.read_text().replace("self.best, STEP", "self.best, STEP / 9"))
    before = contents(unpacked)
    assert main(["verify", "paper", "--trust", "sample=2", "jobs=1"]) == 1
    said = capsys.readouterr().out
    assert said.startswith("climb on ") and "trial 1: its parameter x was" in said
    assert "Likely cause: project/climb.py changed" in said and contents(unpacked) == before


def test_a_run_that_was_left_out_of_the_results_is_named(unpacked, capsys):
    manifest = json.loads((unpacked / "manifest.json").read_text())
    del manifest["runs"][0]
    (unpacked / "manifest.json").write_text(json.dumps(manifest))
    assert main(["verify", "paper", "--trust", "jobs=1"]) == 1
    assert "climb on table, seed 0: only one of" in capsys.readouterr().out


def test_no_code_runs_without_trust(unpacked, capsys):
    (unpacked / "project" / "steps.py").write_text(f"open({str(unpacked / 'ran')!r}, 'w')")
    assert main(["verify", "paper"]) == 2
    assert "--trust" in capsys.readouterr().err and not (unpacked / "ran").exists()


def test_bad_bundles_are_refused(unpacked, capsys):
    with ZipFile("escapes.zip", "w") as archive:
        archive.writestr("../outside.txt", "")
    Path("text.zip").write_text("no zip")
    for name, cause in {
        "escapes.zip": "outside it",
        "text.zip": "no zip",
        ".": "no bundle",
    }.items():
        assert main(["verify", name, "--trust"]) == 2 and cause in capsys.readouterr().err
    journal = next(unpacked.glob("journal/*"))
    journal.write_text(journal.read_text().replace('"cost":1.0', '"cost":0.5'))
    assert main(["verify", "paper", "--trust"]) == 1 and "not as written" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "blind"),
    [
        ("open('/home/ada/paper/data/x.csv')", "open('data/x.csv')"),
        ("/home/ada/paper2/x.csv", "x.csv"),
        ("run --api-key=abc12345xyz", "run --api-key=${API_KEY}"),
        ("#!/usr/bin/env python", None),
        ("folder + '/data/train.csv', a /b/c, https://example.org/home/x", None),
        ("key = 'validation'; split = 'validation'", None),
    ],
)
def test_blinding_changes_only_what_is_private(text, blind):
    blinder = Blinder({Path("/home/ada/paper"): "project"}, {"SPLIT": "validation"})
    assert blinder.text(text) == (blind or text)
