import re
import sys
from pathlib import Path

import bolab

PAGE = Path(__file__).parents[2] / "docs" / "optimizers.md"


def test_the_searcher_in_the_manual_runs_under_a_scheduler(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, "utf-8")
    tuner = bolab.Tuner(
        {"x": {"type": "float", "low": 0, "high": 1}},
        optimizer="asha",
        overrides=["optimizer/searcher=nearby", "--config-dir", "my_conf"],
        fidelity={"name": "epochs", "low": 1, "high": 9},
        budget=15,
    )
    origins = set()
    for trial in iter(tuner.ask, None):
        origins.add(trial.origin)
        tuner.tell(trial, abs(trial.params["x"] - 0.6))
    assert origins == {"nearby", "promoted"}
    assert tuner.best.value < 0.02
