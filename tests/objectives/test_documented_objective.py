import re
from pathlib import Path

import pytest

import bolab

PAGE = Path(__file__).parents[2] / "docs" / "objectives.md"


def test_the_manuals_objective_runs_plain_and_distorted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("bowl.py").write_text(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.S)[1])
    Path("plain.yaml").write_text("_target_: bowl.Bowl")
    Path("noisy.yaml").write_text(
        "{_target_: bolab.objectives.distorted.Distorted, benchmark: bowl.Bowl, noise: 1}"
    )
    args = "objective=./plain.yaml,./noisy.yaml optimizer=random seeds=1 budget=3 jobs=1 output=out"
    trials = bolab.run(args.split()).trials
    error = (trials.value - (trials.param_x - 0.3) ** 2).abs().groupby(trials.objective).max()
    assert error["plain"] == pytest.approx(0)
    assert error["noisy"] > 0.01
